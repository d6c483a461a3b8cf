#include "endprompt/base/json.h"

#include <format>
#include <regex>

#include "endprompt/base/file.h"

namespace endprompt {

size_t end_of_json_value(std::string_view text, std::string_view origin) {
  constexpr int kDeepest = 64;
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') {
      do {  // To the next quote that follows an even number of backslashes.
        at = text.find('"', at + 1);
        if (at == std::string_view::npos) return at;
      } while ((at - text.find_last_not_of('\\', at - 1)) % 2 == 0);
    } else if (letter == '[' || letter == '{') {
      if (++depth > kDeepest) throw InputError("{}: nested over {} levels deep", origin, kDeepest);
    } else if (letter == ']' || letter == '}' ? depth-- == 0 : letter == ',' && depth == 0) {
      return at;
    }
  }
  return std::string_view::npos;
}

Json parse_json(std::string_view text, std::string_view origin) {
  end_of_json_value(text, origin);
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
  for (const Json& item : value) {
    if (item.is_structured()) return std::format("a nested {}", value.type_name());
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
