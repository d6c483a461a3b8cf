#include "endprompt/plan/execution.h"

#include "endprompt/base/text.h"

namespace endprompt {
namespace {

using Choices = Config::MemoryChoices;

/// A run keeps its number formats always, and the rest of its plan on the same hardware.
Choices with_stored_plan(Choices choices, const RunRecord& stored, const Hardware& hardware,
                         const Planner& planner) {
  const Choices& before = stored.config.train;
  const auto adopt = [&](auto... members) {
    ((choices.*members = choices.*members ? choices.*members : before.*members), ...);
  };
  adopt(&Choices::precision, &Choices::state);
  const Choices formats_only = choices;
  const bool same_hardware = stored.config.device == hardware.device &&
                             stored.ranks == hardware.ranks &&
                             stored.memory_bytes == hardware.memory_bytes;
  // The parts of a plan fit only together, so if the user changes one the rest is planned anew.
  const auto adopt_together = [&](auto... members) {
    if (same_hardware && ((!(choices.*members) || choices.*members == before.*members) && ...))
      adopt(members...);
  };
  adopt_together(&Choices::micro_batch_size, &Choices::recompute, &Choices::sharding,
                 &Choices::reduce_every);
  // The same GPUs may now have less host memory beside them.
  return planner.fastest(choices, /*evaluates=*/false) ? choices : formats_only;
}

void require_usable_formats(const RunSpec& spec, const Choices& choices, const Hardware& hardware) {
  const Precision precision = choices.precision.value_or(default_precision(hardware.device));
  if (precision == Precision::kFp32 && choices.state == Precision::kBf16) {
    throw InputError("train.state: bf16 needs train.precision: bf16 or fp8");
  }
  if (precision != Precision::kFp8) return;
  if (!hardware.has_fp8) {
    throw InputError("train.precision: fp8 needs compute capability 8.9, and this GPU is older");
  }
  const hf::Architecture& model = spec.extended;
  for (const int64_t size : {spec.data.sequence_length, model.hidden_size, model.intermediate_size,
                             model.qkv_width(), model.heads * model.head_dim}) {
    if (size % 16 == 0) continue;
    throw InputError(
        "train.precision: fp8 needs the sequence length and the model's widths to be multiples of "
        "16, found {}",
        size);
  }
}

int64_t snapshot_bytes(Auto<bool> background, const Hardware& hardware, const PlanCosts& costs) {
  const bool gpu = hardware.device == DeviceKind::kCuda;
  if (!background.value_or(gpu)) return 0;
  const int64_t bytes = ceil_div(costs.checkpoint_bytes, hardware.ranks);
  // A quarter of a GPU's host is left to the system and to the page cache.
  const int64_t room = gpu ? hardware.host_bytes / 4 * 3 - costs.offloaded_bytes
                           : hardware.usable_bytes() - costs.memory.total();
  if (bytes <= room) return bytes;
  if (!background) return 0;
  throw InputError("checkpoint.background: each rank needs {} of host memory for it, and has {}",
                   format_bytes(bytes), format_bytes(room));
}

template <typename T>
std::optional<std::vector<T>> unless_empty(const std::vector<T>& list) {
  return list.empty() ? std::nullopt : std::optional(list);
}

}  // namespace

Execution plan_execution(const RunSpec& spec, const Config& wanted, const Hardware& hardware,
                         const std::optional<RunRecord>& stored) {
  const Planner planner(spec, hardware);
  const Choices choices =
      stored ? with_stored_plan(wanted.train, *stored, hardware, planner) : Choices(wanted.train);
  require_usable_formats(spec, choices, hardware);
  const Auto<bool> asked = wanted.eval.enabled;
  const bool evaluates = asked.value_or(hardware.device == DeviceKind::kCuda);
  const auto plan = planner.fastest(choices, evaluates);

  const auto under = [&](const MemoryPlan& chosen, bool evaluation_left_out) -> Execution {
    const PlanCosts costs = planner.costs(chosen);
    return {hardware,
            chosen,
            costs,
            wanted.train,
            snapshot_bytes(spec.checkpoint.background, hardware, costs),
            evaluation_left_out};
  };

  // Unless it was asked for, evaluation must cost neither the run nor its fp32 state.
  const bool may_give_way = evaluates && !asked;
  if (const auto without = may_give_way ? planner.fastest(choices, false) : std::nullopt;
      without && (!plan || plan->state != without->state)) {
    return under(*without, /*evaluation_left_out=*/true);
  }
  if (plan) return under(*plan, /*evaluation_left_out=*/false);
  throw InputError("memory: no plan fits {} x {}; {}", hardware.ranks,
                   format_bytes(hardware.memory_bytes),
                   planner.remedies(choices, evaluates && !may_give_way));
}

Config resolved_config(const RunSpec& spec, const Execution& execution) {
  const CorpusSpec& corpus = spec.data.corpus;
  const hf::Stretch& stretch = spec.stretch;
  const MemoryPlan& plan = execution.memory;
  const Choices choices{plan.precision,        plan.state,     plan.sharding, plan.reduce_every,
                        plan.micro_batch_size, plan.recompute, plan.offload};
  Config config{
      .model = spec.model,
      .output = spec.output,
      .seed = spec.seed(),
      .device = execution.hardware.device,
      .data = {corpus, corpus.files, unless_empty(spec.data.weights), spec.data.sequence_length,
               corpus.cache_folder, corpus.waves, spec.data.chat_date},
      .context = {spec.data.positions, stretch.rule, stretch.factor},
      .lora = spec.trainable.lora,
      .train = {spec.optimizer, execution.runtime, choices},
      .eval = {spec.probes, plan.evaluates, unless_empty(spec.eval_files)},
      .checkpoint = spec.checkpoint};
  if (stretch.rule == RopeRule::kTheta) config.context.rope_theta = stretch.theta;
  if (const auto& [headroom, low, high, gain] = stretch.bands; stretch.banded())
    config.context.banded = {headroom, low, high, gain};
  config.context.base_window = spec.base_window;
  config.checkpoint.background = execution.snapshot_bytes > 0;
  config.train.objective = spec.trainable.objective;
  config.train.parameters = spec.trainable.parameters;
  config.train.from_scratch = spec.from_scratch;
  if (const auto* budget = std::get_if<StepBudget>(&spec.budget))
    config.train.steps = budget->steps;
  if (const auto* budget = std::get_if<TokenBudget>(&spec.budget))
    config.train.tokens = budget->tokens;
  if (const auto* budget = std::get_if<EpochBudget>(&spec.budget))
    config.train.epochs = budget->epochs;
  return config;
}

}  // namespace endprompt
