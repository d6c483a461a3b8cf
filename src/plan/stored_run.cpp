#include "endprompt/plan/stored_run.h"

#include <algorithm>
#include <array>
#include <format>

#include <spdlog/spdlog.h>

#include "endprompt/base/text.h"
#include "endprompt/data/dataset.h"

namespace endprompt {
namespace {

/// Keys that decide where, how fast or how long a run goes, but not what it learns. The model and
/// the corpus may move, too: their contents are compared instead of their names.
constexpr std::array kMayChange{"model",           "output",         "device",
                                "data.files",      "data.cache_dir", "train.epochs",
                                "train.steps",     "train.tokens",   "train.micro_batch_size",
                                "train.recompute", "train.sharding", "train.reduce_every",
                                "train.overlap",   "train.profile",  "train.timeout_seconds",
                                "train.offload",   "train.recipe",   "eval.",
                                "checkpoint."};

std::map<std::string, Json> learning_settings(const Config& config) {
  auto settings = settings_of(config);
  std::erase_if(settings, [](const auto& setting) {
    return std::ranges::any_of(kMayChange,
                               [&](auto key) { return setting.first.starts_with(key); });
  });
  return settings;
}

/// Of the keys that may change, those that stay as they were unless the user says otherwise.
std::map<std::string, Json> standing_settings(const Config& wanted, const Config& stored) {
  const auto now = settings_of(wanted);
  auto settings = settings_of(stored);
  std::erase_if(settings, [&](const auto& setting) {
    const std::string& key = setting.first;
    if (key == "train.epochs" || key == "train.steps" || key == "train.tokens")
      return names_a_budget(wanted);
    // Deleting cannot be undone, so a file that an override once raised does not lower it again.
    if (key == "checkpoint.keep" && !wanted.overrides.contains(key) && now.at(key) < setting.second)
      return false;
    const bool planned = key == "checkpoint.background" || key == "eval.enabled";
    const bool stands = !planned && (key.starts_with("checkpoint.") || key.starts_with("eval."));
    return !stands || !leaves_open(wanted, key, now.at(key));
  });
  return settings;
}

[[noreturn]] void refuse_as_another_run(const Config& config, const std::string& difference) {
  throw InputError("{}: holds another run: {}; choose another output", config.output, difference);
}

}  // namespace

std::vector<std::string> conflicts(const Config& wanted, const RunRecord& stored) {
  const auto before = learning_settings(stored.config);
  std::vector<std::string> found;
  for (const auto& [name, value] : learning_settings(wanted)) {
    const bool unused = name == "data.sequence_length" && wanted.context.method == Method::kFull;
    if (value == before.at(name) || unused || leaves_open(wanted, name, value)) continue;
    found.push_back(
        std::format("{} was {} and is now {}", name, excerpt(before.at(name)), excerpt(value)));
  }
  return found;
}

std::vector<std::string> overruled_defaults(const Config& wanted, const RunRecord& stored) {
  const auto before = learning_settings(stored.config);
  std::vector<std::string> found;
  for (const auto& [name, value] : learning_settings(wanted)) {
    if (value != before.at(name) && value != "auto" && leaves_open(wanted, name, value))
      found.push_back(std::format("{}: {}", name, excerpt(before.at(name))));
  }
  const auto now = settings_of(wanted);
  for (const auto& [name, value] : standing_settings(wanted, stored.config)) {
    if (value != now.at(name) && !value.is_null())
      found.push_back(std::format("{}: {}", name, excerpt(value)));
  }
  return found;
}

void log_overruled_defaults(const Config& wanted, const RunRecord& stored) {
  if (const auto kept = overruled_defaults(wanted, stored); !kept.empty())
    spdlog::info("the run in {} keeps {}", wanted.output, join(kept, ", "));
}

Config resumed_config(const Config& wanted, const RunRecord& stored) {
  if (const auto found = conflicts(wanted, stored); !found.empty())
    refuse_as_another_run(wanted, join(found, ", "));
  auto kept = learning_settings(stored.config);
  kept.merge(standing_settings(wanted, stored.config));
  return with_settings(wanted, kept, "the run in " + wanted.output);
}

void require_same_inputs(const RunRecord& stored, const RunRecord& now) {
  if (stored.model_fingerprint != now.model_fingerprint) {
    refuse_as_another_run(
        now.config, std::format("model {} is not the one that it started from", now.config.model));
  }
  if (!same_dataset(stored.corpus_fingerprint, now.corpus_fingerprint)) {
    // Only format 1 read files so.
    const bool misread =
        !stored.config.data.tokenizer_settings && stored.config.data.select == Selection::kAll;
    refuse_as_another_run(now.config,
                          std::format("the corpus in data.files has changed{}",
                                      misread ? ", or the release that began the run took its CSV "
                                                "or rows for plain text (it still exports)"
                                              : ""));
  }
}

void require_budget_kept(const Config& wanted, int64_t steps, int64_t stored_steps, int64_t step) {
  const bool overridden =
      std::ranges::any_of(std::array{"train.epochs", "train.steps", "train.tokens"},
                          [&](const char* key) { return wanted.overrides.contains(key); });
  if (step >= stored_steps || steps >= stored_steps || (overridden && steps >= step)) return;
  throw InputError(
      "{}: the run has made {} of its {} steps, and the budget is now {}; say which holds, as in "
      "--set train.steps={}",
      wanted.output, step, stored_steps, steps, stored_steps);
}

}  // namespace endprompt
