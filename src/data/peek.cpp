#include "data/peek.h"

#include <algorithm>
#include <ranges>

#include "data/examples.h"
#include "data/text_reader.h"
#include "endprompt/data/rows.h"

namespace endprompt {
namespace {

constexpr const char* kJsonSpace = " \t\n";

struct Start {
  std::string text;
  Json row;               // The first value, or the first element of an array.
  bool row_like = false;  // It fills one line, has our fields, or is followed as an element is.
};

Start start_of(const CorpusFile& file, const std::string& text_field) try {
  constexpr size_t kLongestSettings = size_t{1} << 20;
  constexpr size_t kLongestLine = size_t{256} << 20;
  TextReader reader(file, fields_for(text_field));
  Start start;
  std::string& text = start.text;
  while (reader.read(text, text.size() + 1)) {
    const size_t at = text.find_first_not_of(kJsonSpace);
    if (at == std::string::npos && text.size() < kLongestSettings) continue;
    if (at == std::string::npos || (text[at] != '{' && text[at] != '[')) break;
    const bool array = text[at] == '[';
    std::string_view rest = std::string_view(text).substr(array ? at + 1 : at);
    const std::string_view value = rest;
    if (auto row = take_json(rest)) {
      const size_t next = rest.find_first_not_of(array ? kJsonSpace : " \t");
      const char after = next == std::string_view::npos ? '\n' : rest[next];
      start.row = std::move(*row);
      start.row_like =
          array ? (after == ',' || after == ']') && (start.row.is_object() || start.row.is_string())
                : after == '\n' && (start.row.contains(text_field) || is_example(start.row) ||
                                    !value.substr(0, value.size() - rest.size()).contains('\n'));
      break;
    }
    if (text.size() > (value.contains('\n') ? kLongestSettings : kLongestLine)) break;
  }
  return start;
} catch (const InputError&) {
  return {};
}

}  // namespace

DataFormat detect_format(const CorpusFile& file, const std::string& text_field) {
  if (file.format) return *file.format;
  const Start start = start_of(file, text_field);
  if (start.row_like) return DataFormat::kJson;
  const std::string_view header = std::string_view(start.text).substr(0, start.text.find('\n'));
  for (const auto& [delimiter, format] :
       {std::pair('\t', DataFormat::kTsv), {',', DataFormat::kCsv}, {';', DataFormat::kCsv}}) {
    const auto names_the_text = [&](const auto& cell) {
      return std::string_view(cell) == text_field ||
             std::string_view(cell) == '"' + text_field + '"';
    };
    if (header.contains(delimiter) &&
        std::ranges::any_of(std::views::split(header, delimiter), names_the_text))
      return format;
  }
  return DataFormat::kText;
}

Json first_row(const CorpusFile& file, const std::string& text_field) {
  CorpusFile known = file;
  known.format = detect_format(file, text_field);
  return known.format == DataFormat::kText ? Json() : start_of(known, text_field).row;
}

}  // namespace endprompt
