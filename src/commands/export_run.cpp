#include <algorithm>
#include <cstring>
#include <format>

#include <spdlog/spdlog.h>

#include "endprompt/commands/commands.h"
#include "endprompt/data/position_plan.h"
#include "endprompt/hf/export.h"
#include "endprompt/store/run_record.h"
#include "endprompt/store/stored_model.h"

namespace endprompt {
namespace {

constexpr std::string_view kCard = R"(---
library_name: transformers
{}tags:
- endprompt
- long-context
---

# A {}-token extension

Trained with endprompt, an implementation of [EndPrompt](https://arxiv.org/abs/2605.14589) and its
relatives, by the method below. The base model's licence applies. The window is the one that was
trained toward; measure how much of it works before you rely on it.

## Recipe

{}
## Serve

vLLM multiplies the window by a linear RoPE factor once more, so always give it the length:

    {}
)";

/// Quoted for a POSIX shell, unless it needs no quotes.
std::string shell_word(const std::string& word) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::strchr("_-./", c) != nullptr;
  };
  if (std::ranges::all_of(word, plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

std::string serve_command(const fs::path& folder, int64_t window) {
  return std::format("vllm serve {} --max-model-len {}", shell_word(folder), window);
}

/// The card is meant to be published, so it names no path of the machine that trained the model.
std::string model_card(const Checkpoint& checkpoint, const hf::Architecture& model,
                       const fs::path& destination) {
  const RunRecord run = record_from_json(checkpoint.run(), checkpoint.folder());
  const Config& config = run.config;
  const auto last_name = [](const fs::path& path) {
    return (path / "").lexically_normal().parent_path().filename().string();
  };
  const bool from_hub = !run.model_revision.empty();

  // An indented block, with each value as JSON, so that nothing a user wrote is read as Markdown.
  std::string recipe;
  const auto row = [&](std::string_view name, const Json& value) {
    recipe += std::format("    {:<28}{}\n", name, value.dump());
  };
  row("base model", from_hub ? config.model + '@' + run.model_revision : last_name(config.model));
  row("rope", describe(model.rope));
  row("steps", checkpoint.progress().step);
  row("tokens", checkpoint.progress().samples * config.data.sequence_length.value());
  const PlanSettings plan{.method = config.context.method, .recall = config.context.recall};
  const std::vector<std::pair<std::string_view, bool>> shown{
      {"context.target_length", true},
      {"context.method", true},
      {"context.end_prompt", plan.uses_end_prompt()},
      {"context.tail_length", plan.method == Method::kTail},
      {"context.recall.", plan.method == Method::kRecall},
      {"context.attention_groups", config.context.attention_groups > 1},
      {"lora.", config.lora.rank > 0},
      {"data.sequence_length", true},
      {"train.from_scratch", config.train.from_scratch},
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
      if (applies && key.starts_with(prefix)) row(key, value);
    }
  }
  return std::format(kCard, from_hub ? "base_model: " + config.model + '\n' : "", model.window,
                     recipe, serve_command(last_name(destination), model.window));
}

}  // namespace

void export_run(const std::string& run_or_checkpoint, const fs::path& destination,
                hf::ExportOptions options, std::ostream& out) {
  const std::optional<Checkpoint> checkpoint = find_checkpoint(run_or_checkpoint);
  if (!checkpoint) throw InputError("{}: not a run folder or a checkpoint", run_or_checkpoint);
  checkpoint->verify_model();
  const hf::Architecture model = hf::read_architecture(checkpoint->model_folder());
  options.model_card = model_card(*checkpoint, model, destination);
  hf::export_model(checkpoint->model_folder(), *model_weights(*checkpoint), options, destination);
  spdlog::info("exported step {} to {}; to serve it:", checkpoint->progress().step,
               destination.string());
  out << serve_command(destination, model.window) << '\n';
}

}  // namespace endprompt
