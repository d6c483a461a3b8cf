#include <cmath>

#include <spdlog/spdlog.h>

#include "commands/comparing.h"
#include "commands/model_card.h"
#include "endprompt/commands/commands.h"
#include "endprompt/data/position_plan.h"
#include "endprompt/hf/export.h"
#include "endprompt/store/run_folder.h"
#include "endprompt/store/run_record.h"
#include "endprompt/store/stored_model.h"
#include "endprompt/store/weight_sample.h"

namespace endprompt {
namespace {

ModelCard card_of(const Checkpoint& checkpoint, const RunRecord& run,
                  const hf::Architecture& model) {
  const Config& config = run.config;
  ModelCard card{
      config.model,
      run.model_revision,
      model.window,
      "Trained with endprompt, an implementation of [EndPrompt](https://arxiv.org/abs/2605.14589) "
      "and its\nrelatives, by the method below.",
      {{"rope", describe(model.rope)},
       {"steps",
        checkpoint.progress().step < run.steps
            ? Json(std::format("{} of {}, unfinished", checkpoint.progress().step, run.steps))
            : Json(checkpoint.progress().step)},
       {"tokens", checkpoint.progress().samples * config.data.sequence_length.value()}}};
  const PlanSettings plan{.method = config.context.method, .recall = config.context.recall};
  const std::vector<std::pair<std::string_view, bool>> shown{
      {"context.target_length", true},
      {"context.method", true},
      {"context.end_prompt", plan.uses_end_prompt()},
      {"context.tail_length", plan.method == Method::kTail},
      {"context.recall.", plan.method == Method::kRecall},
      {"context.interleaved.", plan.method == Method::kInterleaved},
      {"context.attention_groups", config.context.attention_groups > 1},
      {"lora.", config.lora.rank > 0},
      {"data.sequence_length", true},
      {"train.from_scratch", config.train.from_scratch},
      {"train.objective", true},
      {"train.parameters", config.lora.rank == 0},
      {"train.batch_size", true},
      {"train.learning_rate", true},
      {"train.warmup_steps", true},
      {"train.schedule", true},
      {"train.weight_decay", true},
      {"train.precision", true},
      {"train.state", true},
      {"seed", true}};
  for (const auto& [prefix, applies] : shown) {
    for (const auto& [key, value] : settings_of(config)) {
      if (applies && key.starts_with(prefix)) card.settings.emplace_back(key, value);
    }
  }
  return card;
}

/// The run's own evaluations, if it has them for this step.
std::optional<eval::BeforeAndAfter> measured_in_training(const Checkpoint& checkpoint,
                                                         const Config& config) {
  const RunPaths run{fs::canonical(checkpoint.folder()).parent_path().parent_path()};
  const fs::path before = run.evaluation(0) += ".json";
  const fs::path after = run.evaluation(checkpoint.progress().step) += ".json";
  if (!fs::exists(run.probe()) || !fs::exists(before) || !fs::exists(after)) return std::nullopt;
  return blame(after, [&] {
    return eval::BeforeAndAfter(read_json(before), read_json(after),
                                config.context.base_window.value_or(0));
  });
}

/// An export needs no base, so the card goes without if that has gone or changed.
std::optional<eval::BeforeAndAfter> measured_now(const fs::path& exported, int64_t window,
                                                 const RunRecord& run) try {
  const Config& config = run.config;
  const StoredModel base(config.model);
  if (WeightSample(base.architecture(), *base.weights()).fingerprint() != run.model_fingerprint)
    throw InputError("{} is no longer the model that the run began with", config.model);
  spdlog::info("the run has no evaluation of this step, so it is measured for the card");
  EvalOptions options;
  options.baseline = config.model;
  options.lengths = {std::to_string(window)};
  options.model = exported;
  options.samples = config.eval.samples;
  return headline_of(compare_with_baseline(options).comparison);
} catch (const InputError& error) {
  spdlog::warn("the card has no measurements: {}", error.what());
  return std::nullopt;
}

/// The share of the training that bf16 would keep.
double kept_in_bf16(const Checkpoint& checkpoint, const Config& config,
                    const hf::Architecture& model, const hf::TensorSource& weights) {
  const WeightSample trained(model, weights);
  if (checkpoint.has(StatePart::kStart))
    return WeightSample(model, *checkpoint.open(StatePart::kStart)).kept_in_bf16(trained);
  // Format 1 has no such sample. At the least, Adam's steps add up like a random walk, and a matrix
  // of the usual size is rounded by about 3e-5. An adapter moves its matrix far less.
  constexpr double kUsualRounding = 3e-5;
  const auto steps =
      double(std::max<int64_t>(0, checkpoint.progress().updates - config.train.warmup_steps));
  const double moved = config.lora.rank > 0 ? 0 : steps * std::pow(config.train.learning_rate, 2);
  return moved / (moved + std::pow(kUsualRounding, 2));
}

}  // namespace

void export_run(const std::string& run_or_checkpoint, const fs::path& destination,
                hf::ExportOptions options, std::ostream& out, const std::string& push) {
  constexpr double kEnoughKept = 0.95;
  if (!find_checkpoint(run_or_checkpoint))
    throw InputError("{}: not a run folder or a checkpoint", run_or_checkpoint);
  const StoredModel stored(run_or_checkpoint);
  const Checkpoint& checkpoint = stored.checkpoint().value();
  const auto weights = stored.weights();
  const hf::Architecture& model = stored.architecture();
  const RunRecord run = record_from_json(checkpoint.run(), checkpoint.folder());
  const int64_t step = checkpoint.progress().step;
  static_cast<void>(
      StagedFolder(destination));  // A folder in the way is refused before the hub is asked.
  const std::string repository = push.empty() ? "" : hf::claim_repository(push);

  if (step < run.steps)
    spdlog::warn("this is step {} of {}: the training in it is unfinished", step, run.steps);
  if (const double kept = options.dtype ? 1 : kept_in_bf16(checkpoint, run.config, model, *weights);
      kept < kEnoughKept) {
    options.dtype = hf::Dtype::kFp32;
    spdlog::info(
        "exporting in fp32, because bf16 would keep only about {:.0f}% of so small a change; serve "
        "it in fp32 too",
        100 * kept);
  }
  ModelCard card = card_of(checkpoint, run, model);
  card.measured = measured_in_training(checkpoint, run.config);
  options.model_card = card.text(destination);
  hf::export_model(stored.description(), model, *weights, options, destination);
  spdlog::info("exported step {} to {}", step, destination.string());

  if (!repository.empty()) {
    if (!card.measured) card.measured = measured_now(destination, model.window, run);
    card.repository = repository;
    write_file(destination / "README.md", card.text(destination));
    hf::upload_folder(repository, destination);
    spdlog::info("uploaded it to {}, which is private", repository);
  }
  out << serve_command(destination, model.window) << '\n';
}

}  // namespace endprompt
