#pragma once

#include <string>
#include <utility>
#include <vector>

#include "endprompt/base/file.h"
#include "endprompt/base/json.h"
#include "endprompt/eval/report.h"

namespace endprompt {

/// An export's README.md. It is meant to be published, so it names no path of this machine.
struct ModelCard {
  std::string base;      ///< A hub id or a path.
  std::string revision;  ///< Empty unless the base is from the hub.
  int64_t window;
  std::string summary;
  std::vector<std::pair<std::string, Json>> settings;
  std::optional<eval::BeforeAndAfter> measured;
  std::string repository;  ///< On the hub, if it is pushed.

  std::string text(const fs::path& destination) const;
};

/// Quoted for a POSIX shell, unless it needs no quotes.
std::string shell_word(const std::string& word);
std::string serve_command(const fs::path& folder, int64_t window);

}  // namespace endprompt
