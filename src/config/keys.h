#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "endprompt/base/json.h"
#include "endprompt/config/config.h"

namespace endprompt::config {

/// One setting, bound to its field in a Config.
struct Key {
  std::string name;
  std::optional<Json> fallback;  ///< Empty for a key that must be given.
  std::string expected;
  std::string help;
  std::function<bool(const Json&)> set;  ///< False if the value is not acceptable.
  std::function<Json()> get;
  std::vector<std::string> names;  ///< Of its values, if it is a choice.
};

std::vector<Key> keys(Config& config);

}  // namespace endprompt::config
