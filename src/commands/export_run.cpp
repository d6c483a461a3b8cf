#include <spdlog/spdlog.h>

#include "commands/model_card.h"
#include "endprompt/commands/commands.h"
#include "endprompt/data/position_plan.h"
#include "endprompt/hf/export.h"
#include "endprompt/store/run_record.h"
#include "endprompt/store/stored_model.h"

namespace endprompt {
namespace {

ModelCard card_of(const Checkpoint& checkpoint, const hf::Architecture& model) {
  const RunRecord run = record_from_json(checkpoint.run(), checkpoint.folder());
  const Config& config = run.config;
  ModelCard card{
      config.model,
      run.model_revision,
      model.window,
      "Trained with endprompt, an implementation of [EndPrompt](https://arxiv.org/abs/2605.14589) "
      "and its\nrelatives, by the method below.",
      {{"rope", describe(model.rope)},
       {"steps", checkpoint.progress().step},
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

}  // namespace

void export_run(const std::string& run_or_checkpoint, const fs::path& destination,
                hf::ExportOptions options, std::ostream& out) {
  const std::optional<Checkpoint> checkpoint = find_checkpoint(run_or_checkpoint);
  if (!checkpoint) throw InputError("{}: not a run folder or a checkpoint", run_or_checkpoint);
  checkpoint->verify_model();
  const hf::Architecture model = hf::read_architecture(checkpoint->model_folder());
  options.model_card = card_of(*checkpoint, model).text(destination);
  hf::export_model(checkpoint->model_folder(), model, *model_weights(*checkpoint), options,
                   destination);
  spdlog::info("exported step {} to {}; to serve it:", checkpoint->progress().step,
               destination.string());
  out << serve_command(destination, model.window) << '\n';
}

}  // namespace endprompt
