#pragma once

#include <cstdlib>
#include <string>
#include <string_view>

#include "endprompt/base/file.h"

namespace endprompt::test {

/// A scratch folder that is removed with the object.
class TempFolder {
 public:
  TempFolder() {
    std::string name = fs::temp_directory_path() / "endprompt-XXXXXX";
    path_ = ::mkdtemp(name.data());
  }
  TempFolder(const TempFolder&) = delete;
  ~TempFolder() { fs::remove_all(path_); }

  const fs::path& path() const { return path_; }
  fs::path operator/(const fs::path& name) const { return path_ / name; }

  /// Writes a file inside the folder and returns its path.
  fs::path write(const fs::path& name, std::string_view contents) const {
    make_folder((path_ / name).parent_path());
    File::create(path_ / name).write(contents);
    return path_ / name;
  }

 private:
  fs::path path_;
};

}  // namespace endprompt::test
