// Rows are parsed by RapidJSON, as they are in `datasets`.

#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include "endprompt/base/text.h"
#include "endprompt/data/rows.h"

namespace endprompt {
namespace {

// NOLINTBEGIN(readability-identifier-naming): RapidJSON's names.
class TreeBuilder {
 public:
  static constexpr size_t kDeepest = 64;

  bool Null() { return add(nullptr); }
  bool Bool(bool value) { return add(value); }
  bool Int(int value) { return add(value); }
  bool Uint(unsigned value) { return add(value); }
  bool Int64(int64_t value) { return add(value); }
  bool Uint64(uint64_t value) { return add(value); }
  bool Double(double value) { return add(value); }
  bool String(const char* text, size_t size, bool /*copy*/) {
    return add(std::string_view(text, size));
  }
  bool RawNumber(const char* text, size_t size, bool copy) { return String(text, size, copy); }
  bool Key(const char* text, size_t size, bool /*copy*/) {
    key_.assign(text, size);
    return true;
  }
  bool StartObject() { return open(Json::object()); }
  bool StartArray() { return open(Json::array()); }
  bool EndObject(size_t count) { return EndArray(count); }
  bool EndArray(size_t /*count*/) {
    open_.pop_back();
    return true;
  }

  Json tree;

 private:
  Json& next() {
    if (open_.empty()) return tree;
    return open_.back()->is_array() ? open_.back()->emplace_back() : (*open_.back())[key_];
  }
  bool add(Json value) {
    next() = std::move(value);
    return true;
  }
  bool open(Json container) {
    open_.push_back(&(next() = std::move(container)));
    return open_.size() <= kDeepest;
  }

  std::vector<Json*> open_;
  std::string key_;
};
// NOLINTEND(readability-identifier-naming)

rapidjson::ParseResult parse_start(std::string_view& text, TreeBuilder& builder) {
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  rapidjson::MemoryStream stream(text.data(), text.size());
  const auto result =
      rapidjson::Reader().Parse<rapidjson::kParseNanAndInfFlag | rapidjson::kParseStopWhenDoneFlag>(
          stream, builder);
  if (!result.IsError()) text.remove_prefix(stream.Tell());
  return result;
}

}  // namespace

std::optional<Json> take_json(std::string_view& text) {
  TreeBuilder builder;
  if (parse_start(text, builder).IsError()) return std::nullopt;
  return std::optional<Json>(std::in_place, std::move(builder.tree));
}

Json parse_value(std::string_view text, std::string_view origin) {
  TreeBuilder builder;
  const rapidjson::ParseResult result = parse_start(text, builder);
  if (result.Code() == rapidjson::kParseErrorTermination)
    throw InputError("{}: nested over {} levels deep", origin, TreeBuilder::kDeepest);
  if (result.IsError()) {
    throw InputError("{}: not valid JSON at byte {}: {}", origin, result.Offset() + 1,
                     rapidjson::GetParseError_En(result.Code()));
  }
  if (!is_blank(text)) throw InputError("{}: not valid JSON: more follows the first value", origin);
  return std::move(builder.tree);
}

Json parse_row(std::string_view line, std::string_view origin) {
  Json row = parse_value(line, origin);
  if (!row.is_object())
    throw InputError("{}: expected a JSON object, found {}", origin, excerpt(row));
  return row;
}

}  // namespace endprompt
