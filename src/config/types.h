#pragma once

#include <algorithm>
#include <cstdint>
#include <format>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "endprompt/base/json.h"
#include "endprompt/base/text.h"

namespace endprompt::config {

/// The values a key takes. YAML and `--set` deliver every scalar as text, so each type reads its
/// own from text as well, and `output: 2024` or `learning_rate: 2e-5` means what it says.
template <typename T>
struct Type {
  std::string expected;  ///< Completes "expected ..." in an error.
  std::function<std::optional<T>(const Json&)> read;
  std::function<Json(const T&)> write = [](const T& value) { return Json(value); };
  std::vector<std::string> names;  ///< Of a choice, for suggesting one.
};

Type<std::string> text();
/// Text in which a leading `~` is expanded.
Type<std::string> path();
Type<bool> flag();
/// Also reads 1e9, and 64k as 65536.
Type<int64_t> integer(int64_t least, int64_t most = int64_t{1} << 53);
Type<int64_t> length();
Type<double> real_from(double least);
Type<double> real_above(double bound);
/// Neither bound is allowed.
Type<double> real_between(double low, double high);
/// From 0 to `most`.
Type<double> share(double most);
/// A number of blocks, `none` or `all`.
Type<int64_t> block_count();

template <typename T>
Type<T> choice(const std::vector<std::pair<std::string, T>>& options) {
  std::vector<std::string> names;
  names.reserve(options.size());
  for (const auto& option : options) names.push_back(option.first);
  return {
      join(names, " or "),
      [options](const Json& value) -> std::optional<T> {
        for (const auto& [name, meaning] : options) {
          if (value == name) return meaning;
        }
        return std::nullopt;
      },
      [options](const T& value) {
        return Json(std::ranges::find(options, value, &std::pair<std::string, T>::second)->first);
      },
      names};
}

/// One value, or a list of them.
template <typename T>
Type<std::vector<T>> list_of(const Type<T>& type, std::string_view plural) {
  return {std::format("a list of one or more {}", plural),
          [type](const Json& value) -> std::optional<std::vector<T>> {
            if (value.is_object() || value.empty()) return std::nullopt;
            std::vector<T> items;
            for (const Json& item : value) {  // A scalar iterates as a list of itself.
              const auto read = type.read(item);
              if (!read) return std::nullopt;
              items.push_back(*read);
            }
            return items;
          }};
}

inline Type<std::vector<std::string>> texts() { return list_of(text(), "texts"); }
inline Type<std::vector<std::string>> paths() { return list_of(path(), "paths"); }

/// Adds a value that stands for "not set".
template <typename T>
Type<std::optional<T>> or_unset(const Type<T>& type, const Json& unset = nullptr) {
  using Maybe = std::optional<T>;
  return {unset.is_null() ? type.expected : "auto or " + type.expected,
          [=](const Json& value) -> std::optional<Maybe> {
            if (value == unset || value.is_null()) return std::optional<Maybe>(std::in_place);
            if (Maybe read = type.read(value)) return read;
            return std::nullopt;
          },
          [=](const Maybe& value) { return value ? type.write(*value) : unset; }, type.names};
}

template <typename T>
Type<std::optional<T>> or_auto(const Type<T>& type) {
  return or_unset(type, "auto");
}

}  // namespace endprompt::config
