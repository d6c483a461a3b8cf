#include "endprompt/config/config.h"

#include <algorithm>
#include <array>
#include <format>
#include <map>
#include <tuple>

#include "config/keys.h"
#include "config/settings.h"
#include "config/suggest.h"
#include "config/types.h"
#include "endprompt/base/file.h"
#include "endprompt/base/process.h"
#include "endprompt/base/text.h"

namespace endprompt {
namespace {

using config::Key;
using config::Setting;

constexpr std::array kBudgets{"train.epochs", "train.steps", "train.tokens"};

/// Builds a Config from the defaults and any number of layers, the later overriding the earlier.
class Builder {
 public:
  Builder() {
    for (const Key& key : keys_) {
      if (key.fallback) key.set(*key.fallback);
    }
  }

  void apply(const std::vector<Setting>& layer, const std::string& origin) {
    const Setting* budget = nullptr;
    for (const Setting& setting : layer) {
      if (setting.value.is_null() && is_section(setting.name)) continue;
      const Key& key = find(setting.name, origin);
      if (!key.set(setting.value)) {
        throw InputError("{}: {}: expected {}, found {}{}", origin, key.name, key.expected,
                         excerpt(setting.value),
                         setting.value.is_string() ? did_you_mean(setting.value, key.names) : "");
      }
      given_.push_back(key.name);
      if (setting.value.is_null() || !std::ranges::contains(kBudgets, key.name)) continue;
      if (budget != nullptr) {
        throw InputError("{}: {} and {} are both set; keep one", origin, budget->name, key.name);
      }
      budget = &setting;
    }
    for (const char* name : kBudgets) {
      if (budget != nullptr && budget->name != name) find(name, origin).set(nullptr);
    }
  }

  Config finish(const std::string& origin) {
    for (const Key& key : keys_) {
      if (std::ranges::contains(given_, key.name)) continue;
      if (!key.fallback) throw InputError("{}: {} is required", origin, key.name);
      config_.defaults[key.name] = key.get().dump();
    }
    if (!config_.train.epochs && !config_.train.steps && !config_.train.tokens) {
      throw InputError("{}: one of train.epochs, train.steps and train.tokens must be set", origin);
    }
    const Config::Context& context = config_.context;
    if (context.rope_theta.has_value() != (context.rope == RopeRule::kTheta)) {
      throw InputError("{}: context.rope_theta and context.rope: theta go together; found only one",
                       origin);
    }
    if (context.method == Method::kInterleaved && context.attention_groups > 1) {
      throw InputError("{}: context.attention_groups would keep interleaved documents apart",
                       origin);
    }
    if (config_.lora.rank > 0 && config_.train.parameters != TrainedParameters::kAll) {
      throw InputError("{}: lora.rank and train.parameters both choose what trains; keep one",
                       origin);
    }
    if (config_.train.from_scratch && config_.train.objective == Objective::kDistill)
      throw InputError("{}: train.from_scratch leaves train.objective: distill no teacher", origin);
    if (context.recall.cue >= context.recall.length) {
      throw InputError("{}: context.recall.cue, {}, leaves nothing of a quote of {} to predict",
                       origin, context.recall.cue, context.recall.length);
    }
    if (const auto& [files, weights] = std::tie(config_.data.files, config_.data.weights);
        weights && weights->size() != files.size()) {
      throw InputError("{}: data.weights has {} numbers for the {} entries of data.files", origin,
                       weights->size(), files.size());
    }
    return config_;
  }

 private:
  bool is_section(const std::string& name) const {
    return std::ranges::any_of(keys_, [&](auto& key) { return key.name.starts_with(name + '.'); });
  }

  const Key& find(const std::string& name, const std::string& origin) const {
    const auto key = std::ranges::find(keys_, name, &Key::name);
    if (key != keys_.end()) return *key;
    if (is_section(name)) throw InputError("{}: {} is a section; set its keys", origin, name);
    throw InputError("{}: unknown key {}; did you mean \"{}\"?", origin, excerpt(name),
                     config::suggest_key(name, keys_));
  }

  Config config_;
  std::vector<Key> keys_ = config::keys(config_);
  std::vector<std::string> given_;
};

/// `name` within `folder`. A bare name that is not there may be one of the shipped recipes.
fs::path find_config(const fs::path& folder, const fs::path& name) {
  std::error_code absent;
  const fs::path prefix = own_program().parent_path().parent_path();
  const fs::path shipped = prefix / "share/endprompt/configs" / name;
  const bool local =
      name.has_parent_path() || fs::exists(folder / name, absent) || !fs::exists(shipped, absent);
  return local ? folder / name : shipped;
}

/// Applies the file that `file` extends, if any, and then `file`.
void apply_file(Builder& builder, const fs::path& file, int generation = 0) {
  constexpr int kMostGenerations = 16;
  std::vector<Setting> layer = config::read_settings(file);
  if (const auto parent = std::ranges::find(layer, "extends", &Setting::name);
      parent != layer.end()) {
    const auto name = config::path().read(parent->value);
    if (!name)
      throw InputError("{}: extends: expected a file's name, found {}", file.string(),
                       excerpt(parent->value));
    if (generation == kMostGenerations) {
      throw InputError("{}: extends: a loop, or a chain of over {} files", file.string(),
                       kMostGenerations);
    }
    apply_file(builder, find_config(file.parent_path(), *name), generation + 1);
    layer.erase(parent);
  }
  builder.apply(layer, file.string());
}

}  // namespace

Config load_config(const std::filesystem::path& file, std::span<const std::string> overrides) {
  Builder builder;
  if (file.empty()) {
    builder.apply({{"train.recipe", "recommended"}}, "");
  } else {
    apply_file(builder, find_config("", expand_home(file)));
  }
  std::set<std::string> named;
  for (const std::string& assignment : overrides) {
    const std::vector<Setting> layer = config::parse_override(assignment);
    builder.apply(layer, "--set");
    for (const Setting& setting : layer) named.insert(setting.name);
  }
  Config config = builder.finish(file.empty() ? "the command line" : file.string());
  config.overrides = std::move(named);
  return config;
}

std::map<std::string, Json> settings_of(const Config& config) {
  Config bound = config;
  std::map<std::string, Json> settings;
  for (const Key& key : config::keys(bound)) settings[key.name] = key.get();
  return settings;
}

bool leaves_open(const Config& config, const std::string& key, const Json& value) {
  const auto fallback = config.defaults.find(key);
  if (fallback != config.defaults.end() && fallback->second == value.dump()) return true;
  Config unused;  // Only some keys mean something by "auto"; a text field may be called that.
  return value == "auto" && std::ranges::any_of(config::keys(unused), [&](const Key& each) {
           return each.name == key && each.fallback == value;
         });
}

Config with_settings(const Config& config, const std::map<std::string, Json>& settings,
                     const std::string& origin) {
  std::vector<Setting> layer;
  for (const auto& [name, value] : settings_of(config))
    layer.push_back({name, settings.contains(name) ? settings.at(name) : value});
  Builder builder;
  builder.apply(layer, origin);
  return builder.finish(origin);
}

Config with_defaults(const Config& config, std::map<std::string, Json> defaults) {
  std::erase_if(defaults, [&](const auto& each) { return !config.defaults.contains(each.first); });
  Config result = with_settings(config, defaults, "train.recipe");
  result.defaults = config.defaults;
  result.overrides = config.overrides;
  const auto values = settings_of(result);
  for (const auto& [name, value] : defaults) result.defaults[name] = values.at(name).dump();
  return result;
}

bool names_a_budget(const Config& config) {
  return !std::ranges::all_of(kBudgets, [&](auto key) { return config.defaults.contains(key); });
}

Json to_json(const Config& config) {
  Json document;
  for (const auto& [name, value] : settings_of(config)) {
    std::string pointer = '/' + name;
    std::ranges::replace(pointer, '.', '/');
    document[Json::json_pointer(pointer)] = value;
  }
  return document;
}

Config config_from_json(const Json& document, const std::string& origin) {
  Builder builder;
  builder.apply(config::flatten(document), origin);
  return builder.finish(origin);
}

int64_t parse_length(const std::string& text, const std::string& origin) {
  const config::Type<int64_t> type = config::length();
  if (const auto length = type.read(text)) return *length;
  throw InputError("{}: expected {}, found {}", origin, type.expected, excerpt(text));
}

std::string config_reference() {
  Config unused;
  std::string table = "| key | default | takes | meaning |\n| --- | --- | --- | --- |\n";
  for (const Key& key : config::keys(unused)) {
    const std::string fallback = key.fallback ? '`' + key.fallback->dump() + '`' : "required";
    table += std::format("| `{}` | {} | {} | {} |\n", key.name, fallback, key.expected, key.help);
  }
  return table;
}

}  // namespace endprompt
