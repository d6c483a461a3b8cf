#include "config/settings.h"

#include <algorithm>
#include <format>
#include <set>

#include <yaml-cpp/yaml.h>

#include "endprompt/base/file.h"
#include "endprompt/base/text.h"

namespace endprompt::config {
namespace {

/// Real configs are three deep. The limit also ends a YAML alias that refers to itself.
constexpr int kDeepest = 6;
constexpr int64_t kMostValues = 1'000'000;

void check_depth(int depth, const std::string& origin) {
  if (depth > kDeepest) throw InputError("{}: nested over {} levels deep", origin, kDeepest);
}

/// `values` counts them, because a few aliases can stand for billions.
Json from_yaml(const YAML::Node& node, const std::string& origin, int64_t& values, int depth = 0) {
  check_depth(depth, origin);
  if (++values > kMostValues) throw InputError("{}: holds over {} values", origin, kMostValues);
  if (node.IsScalar()) return node.Scalar();
  Json value = node.IsSequence() ? Json::array() : Json();
  for (const auto& item : node) {
    if (node.IsSequence()) {
      value.push_back(from_yaml(item, origin, values, depth + 1));
    } else if (const std::string name = item.first.Scalar(); value.contains(name)) {
      throw InputError("{}:{}: \"{}\" is given twice", origin, item.first.Mark().line + 1, name);
    } else {
      value[name] = from_yaml(item.second, origin, values, depth + 1);
    }
  }
  return value;
}

Json parse_yaml(const std::string& text, const std::string& origin) {
  try {
    int64_t values = 0;
    return from_yaml(YAML::Load(text), origin, values);
  } catch (const YAML::Exception& error) {
    throw InputError("{}:{}: not valid YAML: {}", origin, error.mark.line + 1, error.msg);
  }
}

Json parse_commented_json(const std::string& text, const std::string& origin) {
  std::vector<std::set<std::string>> seen(kDeepest + 2);
  const auto watch = [&](int depth, Json::parse_event_t event, Json& parsed) {
    check_depth(depth, origin);
    if (event == Json::parse_event_t::object_start) seen[depth + 1].clear();
    if (event == Json::parse_event_t::key && !seen[depth].insert(parsed).second) {
      throw InputError("{}: {} is given twice", origin, excerpt(parsed));
    }
    return true;
  };
  try {
    return Json::parse(text, watch, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    throw InputError("{}: not valid JSON: {}", origin, describe(error));
  }
}

}  // namespace

std::vector<Setting> flatten(const Json& value, const std::string& name) {
  if (!value.is_object()) return {{name, value}};
  std::vector<Setting> settings;
  for (const auto& [inner, item] : value.items()) {
    std::ranges::move(flatten(item, name.empty() ? inner : std::format("{}.{}", name, inner)),
                      std::back_inserter(settings));
  }
  return settings;
}

std::vector<Setting> read_settings(const fs::path& file) {
  const auto parse = extension_of(file) == ".json" ? parse_commented_json : parse_yaml;
  const std::string text = read_file(file);
  require_utf8(text, file.string());
  const Json document = parse(text, file.string());
  if (!document.is_object()) {
    throw InputError("{}: expected keys and values, found {}", file.string(), excerpt(document));
  }
  return flatten(document);
}

std::vector<Setting> parse_override(const std::string& assignment) {
  require_utf8(assignment, "--set");
  const size_t equals = assignment.find('=');
  if (equals == std::string::npos || equals == 0) {
    throw InputError("--set: expected key=value, found {}", excerpt(assignment));
  }
  const std::string name = assignment.substr(0, equals);
  const std::string value = assignment.substr(equals + 1);
  const bool structured = value == "null" || value.find_first_of("[{\"'") == 0;
  return flatten(structured ? parse_yaml(value, "--set " + name) : Json(value), name);
}

}  // namespace endprompt::config
