#include "endprompt/train/run_record.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "endprompt/data/dataset.h"
#include "endprompt/train/checkpoint.h"

namespace endprompt {
namespace {

/// Keys that decide where, how fast or how long a run goes, but not what it learns. The model and
/// the corpus may move, too: their contents are compared instead of their names.
constexpr std::array kMayChange{"model",           "output",         "device",
                                "data.files",      "data.cache_dir", "train.epochs",
                                "train.steps",     "train.tokens",   "train.micro_batch_size",
                                "train.recompute", "train.sharding", "train.reduce_every",
                                "train.overlap",   "train.profile",  "train.timeout_seconds",
                                "eval.",           "checkpoint."};

[[noreturn]] void refuse(const RunRecord& now, const std::string& difference) {
  throw InputError("{}: holds another run: {}; choose another output", now.config.output,
                   difference);
}

}  // namespace

Json to_json(const RunRecord& record) {
  return {{"format_version", kFormatVersion},
          {"config", to_json(record.config)},
          {"model_revision", record.model_revision},
          {"model_fingerprint", record.model_fingerprint},
          {"corpus_fingerprint", record.corpus_fingerprint},
          {"ranks", record.ranks},
          {"memory_bytes", record.memory_bytes}};
}

RunRecord record_from_json(const Json& document, const fs::path& file) {
  require_known_format(document, file);
  return blame(file, [&] {
    return RunRecord{config_from_json(document.at("config"), file),
                     document.at("model_revision"),
                     document.at("model_fingerprint"),
                     document.at("corpus_fingerprint"),
                     document.at("ranks"),
                     document.at("memory_bytes")};
  });
}

void adopt_plan(const RunRecord& stored, RunRecord& now) {
  using Train = Config::Train;
  Train& train = now.config.train;
  const auto adopt = [&](auto... settings) {
    ((train.*settings = train.*settings ? train.*settings : stored.config.train.*settings), ...);
  };
  adopt(&Train::precision, &Train::state);
  const bool same_hardware = stored.config.device == now.config.device &&
                             stored.ranks == now.ranks && stored.memory_bytes == now.memory_bytes;
  // The parts of a plan fit only together, so if the user changes one the rest is planned anew.
  const auto unchanged = [&](auto... settings) {
    return ((!(train.*settings) || train.*settings == stored.config.train.*settings) && ...);
  };
  const auto adopt_together = [&](auto... settings) {
    if (same_hardware && unchanged(settings...)) adopt(settings...);
  };
  adopt_together(&Train::micro_batch_size, &Train::recompute, &Train::sharding,
                 &Train::reduce_every);
}

void require_same_settings(const RunRecord& stored, const RunRecord& now) {
  const auto before = settings_of(stored.config);
  std::vector<std::string> differences;
  for (const auto& [name, value] : settings_of(now.config)) {
    const auto covers = [&](std::string_view key) { return name.starts_with(key); };
    if (value == before.at(name) || std::ranges::any_of(kMayChange, covers)) continue;
    differences.push_back(
        fmt::format("{} was {} and is now {}", name, excerpt(before.at(name)), excerpt(value)));
  }
  if (!differences.empty()) refuse(now, fmt::format("{}", fmt::join(differences, ", ")));
}

void require_same_inputs(const RunRecord& stored, const RunRecord& now) {
  if (stored.model_fingerprint != now.model_fingerprint) {
    refuse(now, fmt::format("model {} is not the one that it started from", now.config.model));
  }
  if (!same_dataset(stored.corpus_fingerprint, now.corpus_fingerprint)) {
    refuse(now, "the corpus in data.files has changed");
  }
}

}  // namespace endprompt
