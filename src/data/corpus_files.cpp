#include "endprompt/data/corpus_files.h"

#include <algorithm>
#include <array>
#include <set>

#include <fnmatch.h>

#include "endprompt/base/error.h"
#include "endprompt/base/file.h"
#include "endprompt/base/text.h"

namespace endprompt {
namespace {

constexpr std::array kRows{".jsonl", ".ndjson", ".json", ".parquet"};
constexpr std::array kNotices{"readme", "license"};
/// These would pass for UTF-8 text, or fail as such with a puzzling message.
constexpr std::array kUnreadable{".bz2", ".xz", ".zip", ".tar", ".tgz", ".arrow"};

/// What `folder` holds under names that match `pattern`. As in a shell, `*` skips hidden names.
std::vector<fs::path> children(const fs::path& folder, const std::string& pattern) {
  std::vector<fs::path> found;
  const fs::path listed = folder.empty() ? "." : folder;
  if (!fs::is_directory(listed)) return found;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(listed, error)) {
    const fs::path name = entry.path().filename();
    if (::fnmatch(pattern.c_str(), name.c_str(), FNM_PERIOD) == 0) found.push_back(folder / name);
  }
  if (error) throw InputError("{}: {}", listed.string(), error.message());
  return found;
}

/// `root` and all that lies below it. `entered` keeps a link to a parent from looping.
void descend(const fs::path& root, std::set<fs::path>& found, std::set<fs::path>& entered) {
  found.insert(root);
  const fs::path folder = root.empty() ? "." : root;
  if (!fs::is_directory(folder) || !entered.insert(fs::canonical(folder)).second) return;
  std::vector<fs::path> inside = children(root, "*");
  std::ranges::sort(inside);
  for (const fs::path& child : inside) descend(child, found, entered);
}

std::set<fs::path> with_descendants(const std::set<fs::path>& roots) {
  std::set<fs::path> found;
  std::set<fs::path> entered;
  for (const fs::path& root : roots) descend(root, found, entered);
  return found;
}

std::set<fs::path> expand(const fs::path& pattern) {
  std::set<fs::path> matches{fs::path()};
  for (const fs::path& part : pattern) {
    std::set<fs::path> next;
    if (part == "**") next = with_descendants(matches);
    for (const fs::path& parent : matches) {
      std::error_code unreachable;
      if (fs::exists(parent / part, unreachable)) {  // A literal name wins: "notes [2024]".
        next.insert(parent / part);
      } else if (part != "**") {
        for (const fs::path& child : children(parent, part)) next.insert(child);
      }
    }
    matches = std::move(next);
  }
  return matches;
}

}  // namespace

CorpusFile::CorpusFile(fs::path file) : path(std::move(file)) {
  std::string extension = extension_of(path);
  if (extension == ".parquet") container = Container::kParquet;
  if (extension == ".gz" || extension == ".zst" || extension == ".zstd") {
    container = extension == ".gz" ? Container::kGzip : Container::kZstd;
    extension = extension_of(path.stem());
  }
  if (std::ranges::count(kUnreadable, extension) > 0) {
    throw InputError(
        "{}: {} files cannot be read; unpack it, or convert it to JSON Lines or Parquet",
        path.string(), extension);
  }
  holds_rows = std::ranges::count(kRows, extension) > 0;
}

std::vector<CorpusFile> find_corpus_files(std::span<const std::string> patterns) {
  std::vector<CorpusFile> files;
  std::set<fs::path> seen;
  for (const std::string& pattern : patterns) {
    std::set<fs::path> paths = with_descendants(expand(pattern));
    std::erase_if(paths,
                  [](const fs::path& path) { return path.empty() || fs::is_directory(path); });
    if (paths.empty()) throw InputError("data.files: no file at \"{}\"", pattern);
    // A published data set comes with these beside its rows.
    const auto holds_rows = [](const fs::path& path) { return CorpusFile(path).holds_rows; };
    if (std::ranges::any_of(paths, holds_rows)) {
      std::erase_if(paths, [&](const fs::path& path) {
        return !holds_rows(path) && std::ranges::count(kNotices, lower_case(path.stem())) > 0;
      });
    }
    for (const fs::path& path : paths) {
      if (!fs::is_regular_file(path)) throw InputError("{}: not a regular file", path.string());
      if (seen.insert(fs::canonical(path)).second) files.emplace_back(path);
    }
  }
  return files;
}

}  // namespace endprompt
