#include "config/types.h"

#include <charconv>
#include <cmath>
#include <format>
#include <limits>

#include "endprompt/base/file.h"
#include "endprompt/base/text.h"

namespace endprompt::config {
namespace {

std::optional<double> read_number(const Json& value) {
  if (value.is_number()) return value.get<double>();
  if (!value.is_string()) return std::nullopt;
  std::string digits = value;
  std::erase(digits, '_');
  double number = 0;
  const char* end = digits.data() + digits.size();
  const auto [rest, error] = std::from_chars(digits.data(), end, number);
  if (error != std::errc{} || !std::isfinite(number)) return std::nullopt;
  const std::string_view suffix(rest, end);
  if (suffix == "k" || suffix == "K") return number * 1024;
  return suffix.empty() ? std::optional(number) : std::nullopt;
}

Type<double> real(std::string expected, const std::function<bool(double)>& allowed) {
  return {std::move(expected), [allowed](const Json& value) {
            const auto number = read_number(value);
            return number && allowed(*number) ? number : std::nullopt;
          }};
}

}  // namespace

Type<std::string> text() {
  return {"text", [](const Json& value) -> std::optional<std::string> {
            if (!value.is_string() || value.get<std::string>().empty()) return std::nullopt;
            return value.get<std::string>();
          }};
}

Type<std::string> path() {
  return {"a path", [](const Json& value) { return text().read(value).transform(expand_home); }};
}

Type<bool> flag() {
  return {"true or false", [](const Json& value) -> std::optional<bool> {
            if (value.is_boolean()) return value.get<bool>();
            if (!value.is_string()) return std::nullopt;
            const std::string word = lower_case(value);
            if (word == "true" || word == "yes" || word == "on") return true;
            if (word == "false" || word == "no" || word == "off") return false;
            return std::nullopt;
          }};
}

Type<int64_t> integer(int64_t least, int64_t most) {
  return {most < int64_t{1} << 53 ? std::format("a whole number from {} to {}", least, most)
                                  : std::format("a whole number from {} up", least),
          [=](const Json& value) -> std::optional<int64_t> {
            const auto number = read_number(value);
            if (!number || *number != std::floor(*number)) return std::nullopt;
            if (*number < double(least) || *number > double(most)) return std::nullopt;
            return static_cast<int64_t>(*number);
          }};
}

/// Positions meet the RoPE frequencies in fp32, which holds every integer up to 2^24.
Type<int64_t> length() { return integer(2, int64_t{1} << 24); }

Type<double> real_from(double least) {
  return real(std::format("a number from {} up", least), [=](double x) { return x >= least; });
}

Type<double> real_above(double bound) {
  return real(std::format("a number above {}", bound), [=](double x) { return x > bound; });
}

Type<double> real_between(double low, double high) {
  return real(std::format("a number between {} and {}", low, high),
              [=](double x) { return x > low && x < high; });
}

Type<double> share(double most) {
  return real(std::format("a number from 0 to {}", most),
              [=](double x) { return x >= 0 && x <= most; });
}

Type<int64_t> block_count() {
  static constexpr int64_t kAll = std::numeric_limits<int32_t>::max();
  return {"none or all or a number of blocks", [](const Json& value) -> std::optional<int64_t> {
            const std::optional<bool> switched = flag().read(value);
            if (value == "all" || switched == true) return kAll;
            if (value == "none" || switched == false) return 0;
            return integer(0).read(value);
          }};
}

}  // namespace endprompt::config
