#include <cmath>

#include <fmt/ostream.h>

#include "endprompt/base/text.h"
#include "endprompt/commands/commands.h"
#include "endprompt/hf/layout.h"
#include "endprompt/ops/device.h"
#include "endprompt/train/memory_plan.h"
#include "endprompt/train/recipe.h"

namespace endprompt {
namespace {

Hardware imagine(const Config& config, const Hypothesis& hypothesis) {
  constexpr int kGpusPerNode = 8;
  const bool given = hypothesis.gpu_gibibytes.has_value();
  const int ranks = hypothesis.ranks ? *hypothesis.ranks : given ? 1 : default_ranks(config);
  const int per_node = std::min(ranks, kGpusPerNode);
  if (given)
    return {DeviceKind::kCuda, ranks, per_node,
            std::llround(std::ldexp(*hypothesis.gpu_gibibytes, 30))};
  if (ops::choose_device(config.device) == DeviceKind::kCuda) {
    return {DeviceKind::kCuda, ranks, per_node, ops::total_memory_bytes({c10::kCUDA, 0})};
  }
  return {DeviceKind::kCpu, ranks, ranks, ops::total_memory_bytes(c10::kCPU) / ranks};
}

}  // namespace

int default_ranks(const Config& config) {
  return config.device == DeviceKind::kCpu ? 1 : std::max(1, ops::count_gpus().usable);
}

void dry_run(Config config, const Hypothesis& hypothesis, std::ostream& out) {
  const StoredModel base(config.model);
  const hf::Architecture model = extend(base.architecture(), config);
  const Hardware hardware = imagine(config, hypothesis);
  Planner planner(model, config, hardware);
  planner.resolve(config);
  const MemoryPlan plan = MemoryPlan::of(config.train);
  const MemoryEstimate memory = planner.memory(plan);
  const int64_t length = config.data.sequence_length.value();
  const int64_t parameters = hf::parameter_count(hf::layout_of(model));

  const auto row = [&](std::string_view label, const std::string& text) {
    fmt::print(out, "{:<14}{}\n", label, text);
  };
  row("model", fmt::format("{} ({} parameters)", config.model, parameters));
  row("window", fmt::format("{} -> {}", base.architecture().window, model.window));
  row("rope", describe(model.rope));
  row("batch", fmt::format("{} x {} tokens", config.train.batch_size, length));
  try {  // Only a budget in epochs needs the corpus, and a plan is still of use without it.
    const Budget budget(config,
                        config.train.epochs ? open_dataset(config, base).samples_per_epoch() : 0);
    row("steps", std::to_string(budget.steps()));
    row("tokens", std::to_string(budget.samples() * length));
  } catch (const InputError& error) {
    row("steps", fmt::format("unknown, for a budget in epochs: {}", error.what()));
  }
  row("hardware", fmt::format("{} x {} with {}", hardware.ranks,
                              hardware.device == DeviceKind::kCuda ? "GPU" : "CPU",
                              format_bytes(hardware.memory_bytes)));
  row("plan", describe(plan, hardware.ranks));
  row("memory", fmt::format("{} for each rank, estimated ({} bytes)", format_bytes(memory.total()),
                            memory.total()));
  row("  state", format_bytes(memory.state));
  row("  weights", format_bytes(memory.weights));
  row("  gradients", format_bytes(memory.gradients));
  row("  activations", format_bytes(memory.activations));
  row("  workspace", format_bytes(memory.workspace));
  row("sent", format_bytes(planner.bytes_sent_per_step(plan)) + " by each rank in a step");
  row("checkpoint",
      fmt::format("{}, and up to {} at a time", format_bytes(planner.checkpoint_bytes(plan)),
                  config.checkpoint.keep + 1));
}

}  // namespace endprompt
