#include "tokenizer/component.h"

#include <string>

namespace endprompt::tokenization {

const Json& member(const Json& object, std::string_view key) {
  static const Json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

std::vector<Json> steps_of(const Json& component, std::string_view list_key) {
  if (component.is_null()) return {};
  if (component.at("type") != "Sequence") return {component};
  std::vector<Json> steps;
  for (const Json& item : component.at(list_key)) {
    for (Json& step : steps_of(item, list_key)) steps.push_back(std::move(step));
  }
  return steps;
}

Pattern pattern_of(const Json& step) {
  const Json& pattern = step.at("pattern");
  return pattern.contains("String") ? Pattern::literal(pattern.at("String").get<std::string>())
                                    : Pattern::regex(pattern.at("Regex").get<std::string>());
}

std::optional<char32_t> sole_character(const Json& value) {
  const auto* text = value.get_ptr<const std::string*>();
  if (text == nullptr || text->empty()) return std::nullopt;
  const Character first = character_at(*text, 0);
  return first.size == text->size() ? std::optional(first.code) : std::nullopt;
}

char32_t character_of(const Json& step, std::string_view key) {
  const auto character = sole_character(step.at(key));
  if (!character) refuse(key, step.at(key), "one character");
  return *character;
}

PrependScheme prepend_scheme_of(const Json& metaspace) {
  const std::string scheme = metaspace.value("prepend_scheme", "always");
  // Older files have add_prefix_space instead.
  if (scheme == "never" || !metaspace.value("add_prefix_space", true)) return PrependScheme::kNever;
  if (scheme == "first") return PrependScheme::kFirst;
  if (scheme != "always") refuse("prepend_scheme", scheme, "always, first or never");
  return PrependScheme::kAlways;
}

void refuse(std::string_view what, const Json& found, std::string_view supported) {
  throw InputError("{} {} is not supported; expected {}", what, excerpt(found), supported);
}

}  // namespace endprompt::tokenization
