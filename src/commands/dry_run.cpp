#include <cmath>
#include <format>
#include <ostream>

#include <omp.h>

#include "commands/preview.h"
#include "endprompt/base/host.h"
#include "endprompt/base/text.h"
#include "endprompt/commands/commands.h"
#include "endprompt/hf/layout.h"
#include "endprompt/plan/execution.h"
#include "endprompt/plan/open_dataset.h"
#include "endprompt/plan/recipe.h"
#include "endprompt/store/stored_model.h"

namespace endprompt {
namespace {

/// This machine, as far as `hypothesis` does not say otherwise.
Hardware hardware_to_plan_for(const Config& config, const Hypothesis& hypothesis,
                              std::optional<Gpus> gpus) {
  constexpr int kGpusPerNode = 8;
  const int ranks = hypothesis.ranks.value_or(gpus ? gpus->count : 1);
  const int per_node = std::min(ranks, kGpusPerNode);
  if (hypothesis.gpu_gibibytes) {  // A GPU node has at least as much host memory as its cards have.
    const int64_t bytes = std::llround(std::ldexp(*hypothesis.gpu_gibibytes, 30));
    return {DeviceKind::kCuda, ranks, per_node, bytes, /*has_fp8=*/true, /*host_bytes=*/bytes};
  }
  if (gpus) {
    return {DeviceKind::kCuda,  ranks,          per_node,
            gpus->memory_bytes, gpus->have_fp8, usable_host_memory() / per_node};
  }
  if (config.device == DeviceKind::kCuda)
    throw InputError("device: cuda cannot be used: no GPU was found; --gpu-memory plans for one");
  return {DeviceKind::kCpu, ranks, ranks, usable_host_memory() / ranks};
}

/// By arithmetic alone, at 40% of a device's peak.
std::string time_for(double flops, const Execution& execution, const hf::Architecture& model) {
  constexpr double kUtilisation = 0.4;
  const Hardware& hardware = execution.hardware;
  const MemoryPlan& plan = execution.memory;
  flops *= 1 + kRecomputedShare * double(plan.recompute) / double(model.blocks);
  if (hardware.device == DeviceKind::kCpu) {
    // Twice that is usual on a CPU, with two multiply-adds a cycle at 2.5 GHz.
    const double core = 2 * kUtilisation * 2.5e9 * (__builtin_cpu_supports("avx512f") ? 64 : 32);
    const int cores = omp_get_max_threads();
    const double seconds = flops / core / cores;
    return std::format("{:.2g} hours ({}), an estimate for {} core{}; 0 GPU-hours", seconds / 3600,
                       format_duration(seconds), cores, cores == 1 ? "" : "s");
  }
  const double peak = plan.precision == Precision::kFp32 ? 67e12 : 989e12;
  const double seconds = flops / (kUtilisation * peak);
  return std::format(
      "{:.3g} hours ({}) and {:.3g} GPU-hours, an estimate for H100s at 40% of their peak; an A100 "
      "takes three times as long",
      seconds / 3600 / hardware.ranks, format_duration(seconds / hardware.ranks), seconds / 3600);
}

}  // namespace

void print_plan(const Config& given, const Hypothesis& hypothesis, std::optional<Gpus> gpus,
                std::ostream& out) {
  const StoredModel base(given.model, hf::Need::kConfig);
  const Config config = completed_for(given, base);
  const std::optional<RunRecord> stored = run_to_resume(config);
  const RunSpec spec = resolve_run(config, base.architecture(), stored, default_cache_folder());
  const Hardware hardware = hardware_to_plan_for(config, hypothesis, gpus);
  const Execution execution = plan_execution(spec, config, hardware, stored);
  if (execution.evaluation_left_out) spdlog::info(kEvaluationLeftOut);

  const hf::Architecture& model = spec.extended;
  const MemoryPlan& plan = execution.memory;
  const MemoryEstimate& memory = execution.costs.memory;
  const int64_t length = spec.data.sequence_length;
  const int64_t parameters = hf::parameter_count(hf::layout_of(model));

  const auto row = [&](std::string_view label, const std::string& text) {
    std::print(out, "{:<14}{}\n", label, text);
  };
  row("model", std::format("{} ({} parameters)", config.model, parameters));
  row("window", std::format("{} -> {}", spec.base_window, model.window));
  row("rope", describe(model.rope) + (spec.awaits_calibration ? ", until calibration" : ""));
  if (const auto choices = recipe_choices(given, config); !stored && !choices.empty())
    row("recipe", join(choices, ", "));
  row("batch", std::format("{} x {} tokens", spec.optimizer.batch_size, length));
  row("arithmetic",
      std::format("{:.4g} FLOP in a step",
                  execution.costs.flops_per_token * double(spec.optimizer.batch_size * length)));
  try {  // Only a budget in epochs needs the corpus, and a plan is still of use without it.
    const StepSchedule schedule =
        spec.counts_epochs()
            ? spec.schedule(
                  open_dataset(spec, base.tokenizer(spec.tokenizer_options())).samples_per_epoch())
            : spec.schedule();
    row("steps", std::to_string(schedule.steps()));
    row("tokens", std::to_string(schedule.samples() * length));
    row("time", time_for(execution.costs.flops_per_token * double(schedule.samples() * length),
                         execution, model));
  } catch (const InputError& error) {
    row("steps", std::format("unknown, for a budget in epochs: {}", error.what()));
  }
  row("hardware", std::format("{} x {} with {}", hardware.ranks,
                              hardware.device == DeviceKind::kCuda ? "GPU" : "CPU",
                              format_bytes(hardware.memory_bytes)));
  row("plan", describe(plan, hardware.ranks));
  row("memory", std::format("{} for each rank, estimated ({} bytes)", format_bytes(memory.total()),
                            memory.total()));
  row("  state", format_bytes(memory.state));
  row("  weights", format_bytes(memory.weights));
  row("  gradients", format_bytes(memory.gradients));
  row("  activations", format_bytes(memory.activations));
  row("  workspace", format_bytes(memory.workspace));
  if (const int64_t bytes = execution.costs.offloaded_bytes; bytes > 0)
    row("host memory", format_bytes(bytes) + " for each rank's moments");
  if (const int64_t bytes = execution.snapshot_bytes; bytes > 0)
    row("snapshot",
        format_bytes(bytes) + " of host memory for each rank, to save in the background");
  row("sent", format_bytes(execution.costs.bytes_sent_per_step) + " by each rank in a step");
  row("checkpoint",
      std::format("{}, and up to {} at a time", format_bytes(execution.costs.checkpoint_bytes),
                  spec.checkpoint.keep + 1));
}

}  // namespace endprompt
