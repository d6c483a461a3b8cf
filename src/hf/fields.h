#pragma once

#include <format>
#include <optional>
#include <string>
#include <type_traits>

#include "endprompt/base/json.h"

namespace endprompt::hf {

/// Typed access to an object of config.json. As in transformers, null is the same as absent.
class Fields {
 public:
  Fields(const Json& object, const std::string& origin) : object_(object), origin_(origin) {}

  /// Every number we read is a size or a scale, so it must be positive.
  template <typename T>
  std::optional<T> find(const std::string& key) const {
    const auto value = object_.find(key);
    if (value == object_.end() || value->is_null()) return std::nullopt;
    if constexpr (std::is_same_v<T, bool>) {
      if (!value->is_boolean()) refuse(key, "true or false");
    } else if constexpr (std::is_same_v<T, std::string>) {
      if (!value->is_string()) refuse(key, "text");
    } else {
      if (!value->is_number() || *value <= 0) refuse(key, "a positive number");
      if (std::is_integral_v<T> && (*value > kLargestSize || *value != value->template get<T>())) {
        refuse(key, std::format("a whole number up to {}", kLargestSize));
      }
    }
    return value->template get<T>();
  }

  template <typename T>
  T get(const std::string& key, const T& fallback) const {
    return find<T>(key).value_or(fallback);
  }

  template <typename T>
  T require(const std::string& key) const {
    if (const auto value = find<T>(key)) return *value;
    throw InputError("{}: \"{}\" is missing", origin_, key);
  }

  [[noreturn]] void refuse(const std::string& key, std::string_view expected) const {
    const auto value = object_.find(key);
    throw InputError("{}: \"{}\" must be {}, found {}", origin_, key, expected,
                     value == object_.end() ? "nothing" : excerpt(*value));
  }

 private:
  static constexpr int64_t kLargestSize = int64_t{1} << 24;

  const Json& object_;
  const std::string& origin_;
};

}  // namespace endprompt::hf
