#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "endprompt/base/json.h"
#include "tokenizer/pattern.h"

// What the readers of tokenizer.json's components share.
namespace endprompt::tokenization {

/// An object's member, or null if it has none.
const Json& member(const Json& object, std::string_view key);

/// The steps of a component, in order: none for null, and each Sequence opened through `list_key`.
std::vector<Json> steps_of(const Json& component, std::string_view list_key);

/// Reads a step's "pattern", which is a String or a Regex.
Pattern pattern_of(const Json& step);

/// The character in a string that holds exactly one.
std::optional<char32_t> sole_character(const Json& value);

/// Reads a setting that must be a single character.
char32_t character_of(const Json& step, std::string_view key);

/// Which stretches of text Metaspace gives a leading space.
enum class PrependScheme : uint8_t { kAlways, kFirst, kNever };
PrependScheme prepend_scheme_of(const Json& metaspace);

[[noreturn]] void refuse(std::string_view what, const Json& found, std::string_view supported);

}  // namespace endprompt::tokenization
