#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "endprompt/base/error.h"

namespace endprompt {

using Json = nlohmann::json;

/// Where the first value in `text` ends, if that is a list of values: at the first comma or closing
/// bracket that belongs to no value, or npos. It refuses values that are nested too deep to parse
/// in bounded memory, and leaves every other fault to the parser.
size_t end_of_json_value(std::string_view text, std::string_view origin);

/// Parses one JSON value. `origin` (a file, or file:line) begins the message of any error.
Json parse_json(std::string_view text, std::string_view origin);

/// Reads a file that holds one JSON object.
Json read_json(const std::filesystem::path& path);
void write_json(const std::filesystem::path& path, const Json& value);

/// A value as it is quoted in an error: on one line, and cut short if long.
std::string excerpt(const Json& value);

/// The library's message without its "[json.exception...]" tag.
std::string describe(const Json::exception& error);

/// Runs `read`, which picks a file's JSON apart, and reports a missing key or a wrong type as that
/// file's fault.
template <typename Read>
auto blame(const std::filesystem::path& file, Read&& read) {
  try {
    return read();
  } catch (const Json::exception& error) {
    throw InputError("{}: {}", file.string(), describe(error));
  }
}

}  // namespace endprompt
