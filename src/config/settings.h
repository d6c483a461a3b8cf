#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "endprompt/base/json.h"

namespace endprompt::config {

/// A value given for a dotted key, not yet checked.
struct Setting {
  std::string name;
  Json value;
};

/// The leaves of nested objects, under the dotted prefix `name`.
std::vector<Setting> flatten(const Json& value, const std::string& name = "");

/// The settings of a file: JSON if its name ends in .json, otherwise YAML.
std::vector<Setting> read_settings(const std::filesystem::path& file);

/// The settings of one `key=value`. The value is taken as typed, unless it is `null` or opens a
/// list, a map or a quotation, which are read as YAML.
std::vector<Setting> parse_override(const std::string& assignment);

}  // namespace endprompt::config
