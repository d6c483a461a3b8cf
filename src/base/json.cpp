#include "endprompt/base/json.h"

#include <regex>

#include "endprompt/base/file.h"

namespace endprompt {

Json parse_json(std::string_view text, std::string_view origin) {
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    // In a row of JSON Lines, the parser's "line 1" would contradict the line in `origin`.
    const std::string cause = describe(error);
    throw InputError("{}: not valid JSON: {}", origin,
                     std::regex_replace(cause, std::regex("line 1, "), ""));
  }
}

Json read_json(const fs::path& path) {
  Json value = parse_json(read_file(path), path.string());
  if (!value.is_object()) {
    throw InputError("{}: expected a JSON object, found {}", path.string(), excerpt(value));
  }
  return value;
}

void write_json(const fs::path& path, const Json& value) { write_file(path, value.dump(2) + '\n'); }

std::string excerpt(const Json& value) {
  constexpr size_t kLongest = 60;
  // Printing recurses, so a nested value, which may be arbitrarily deep, is only named.
  for (const Json& item : value) {
    if (item.is_structured()) return fmt::format("a nested {}", value.type_name());
  }
  const std::string text = value.dump(-1, ' ', true, Json::error_handler_t::replace);
  return text.size() <= kLongest ? text : text.substr(0, kLongest) + "...";
}

std::string describe(const Json::exception& error) {
  std::string_view message = error.what();
  message.remove_prefix(message.find("] ") + 2);
  // What follows is the offending token, which can be megabytes long or invalid UTF-8.
  return std::string(message.substr(0, message.find("; last read")));
}

}  // namespace endprompt
