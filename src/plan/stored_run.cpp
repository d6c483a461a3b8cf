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
                                "train.offload",   "eval.",          "checkpoint."};

std::map<std::string, Json> learning_settings(const Config& config) {
  auto settings = settings_of(config);
  std::erase_if(settings, [](const auto& setting) {
    return std::ranges::any_of(kMayChange,
                               [&](auto key) { return setting.first.starts_with(key); });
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
  return found;
}

void log_overruled_defaults(const Config& wanted, const RunRecord& stored) {
  if (const auto kept = overruled_defaults(wanted, stored); !kept.empty())
    spdlog::info("the run in {} keeps {}", wanted.output, join(kept, ", "));
}

Config resumed_config(const Config& wanted, const RunRecord& stored) {
  if (const auto found = conflicts(wanted, stored); !found.empty())
    refuse_as_another_run(wanted, join(found, ", "));
  return with_settings(wanted, learning_settings(stored.config), "the run in " + wanted.output);
}

void require_same_inputs(const RunRecord& stored, const RunRecord& now) {
  if (stored.model_fingerprint != now.model_fingerprint) {
    refuse_as_another_run(
        now.config, std::format("model {} is not the one that it started from", now.config.model));
  }
  if (!same_dataset(stored.corpus_fingerprint, now.corpus_fingerprint)) {
    refuse_as_another_run(now.config, "the corpus in data.files has changed");
  }
}

}  // namespace endprompt
