#include "endprompt/train/memory_plan.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "endprompt/base/text.h"
#include "endprompt/hf/lora.h"

namespace endprompt {
namespace {

template <typename T>
std::vector<T> options(const Auto<T>& fixed, const std::vector<T>& all) {
  return fixed ? std::vector<T>{*fixed} : all;
}

}  // namespace

MemoryPlan MemoryPlan::of(const Config::Train& train) {
  return {train.precision.value(),        train.state.value(),
          train.sharding.value(),         train.reduce_every.value(),
          train.micro_batch_size.value(), train.recompute.value()};
}

Planner::Planner(const hf::Architecture& model, const Config& config, const Hardware& hardware)
    : model_(model),
      length_(config.data.sequence_length.value()),
      batch_size_(config.train.batch_size),
      evaluates_(config.eval.enabled.value_or(hardware.device == DeviceKind::kCuda)),
      hardware_(hardware),
      packs_(config.context.method == Method::kSft),
      groups_(config.context.attention_groups),
      whole_(hf::layout_of(model)),
      trained_(hf::trained_layout(hf::layout_of(model), config.lora.rank)),
      frozen_(hf::frozen_layout(hf::layout_of(model), config.lora.rank)) {}

// In every layout, the unit before the head is a block.
Planner::Sizes::Sizes(const hf::Layout& layout)
    : all(hf::parameter_count(layout)), block(layout.empty() ? 0 : layout.end()[-2].size()) {}

void Planner::resolve(Config& config) {
  Config::Train& train = config.train;
  train.precision = train.precision.value_or(default_precision(hardware_.device));
  if (train.precision == Precision::kFp32 && train.state == Precision::kBf16) {
    throw InputError("train.state: bf16 needs train.precision: bf16 or fp8");
  }
  if (train.precision == Precision::kFp8) {
    for (const int64_t size : {length_, model_.hidden_size, model_.intermediate_size,
                               model_.qkv_width(), model_.heads * model_.head_dim}) {
      if (size % 16 != 0)
        throw InputError(
            "train.precision: fp8 needs the sequence length and the model's widths to be multiples "
            "of 16, found {}",
            size);
    }
  }
  auto plan = fastest(train);
  if (evaluates_ &&
      !config.eval.enabled) {  // Unless it was asked for, evaluation gives way to training.
    evaluates_ = false;
    const auto without = fastest(train);
    evaluates_ = plan && plan->state == without.value().state;
    if (!evaluates_) plan = without;
    if (plan && !evaluates_)
      spdlog::info("eval is left out: there is no room for its KV cache beside the run");
  }
  config.eval.enabled = evaluates_;
  if (!plan) {
    throw InputError("memory: no plan fits {} x {}; {}", hardware_.ranks,
                     format_bytes(hardware_.memory_bytes), remedies(train));
  }
  train.state = plan->state;
  train.sharding = plan->sharding;
  train.reduce_every = plan->reduce_every;
  train.micro_batch_size = plan->micro_batch_size;
  train.recompute = plan->recompute;
}

std::optional<MemoryPlan> Planner::fastest(const Config::Train& fixed) const {
  // Past this many tokens a pass is no faster for being larger.
  const int64_t saturating = hardware_.device == DeviceKind::kCuda ? 32768 : 2048;
  std::vector<int64_t> sizes{1};
  while (sizes.back() < std::min(samples_per_rank(), saturating / length_))
    sizes.push_back(sizes.back() + 1);

  const Precision precision = fixed.precision.value();
  for (const Precision state :
       options(fixed.state,
               {Precision::kFp32, precision == Precision::kFp32 ? precision : Precision::kBf16})) {
    std::optional<MemoryPlan> best;
    for (const Sharding sharding :
         options(fixed.sharding, {Sharding::kGradients, Sharding::kParameters})) {
      for (const ReduceEvery every :
           options(fixed.reduce_every, {ReduceEvery::kMicroBatch, ReduceEvery::kStep})) {
        for (const int64_t size : options(fixed.micro_batch_size, sizes)) {
          const auto plan =
              with_least_recompute({precision, state, sharding, every, size, 0}, fixed.recompute);
          if (plan && (!best || seconds_per_step(*plan) < seconds_per_step(*best))) best = plan;
        }
      }
    }
    if (best) return best;
  }
  return std::nullopt;
}

std::optional<MemoryPlan> Planner::with_least_recompute(MemoryPlan plan,
                                                        Auto<int64_t> fixed) const {
  const int64_t most = std::min(fixed.value_or(model_.blocks), model_.blocks);
  for (plan.recompute = fixed ? most : 0; plan.recompute <= most; ++plan.recompute) {
    if (memory(plan).total() <= hardware_.usable_bytes()) return plan;
  }
  return std::nullopt;
}

/// Each change that would be enough by itself.
std::string Planner::remedies(const Config::Train& fixed) const {
  std::vector<std::string> found;
  // The first of `count` ever larger changes that makes a plan fit.
  const auto search = [&](int count, auto change) {
    for (int i = 1; i <= count; ++i) {
      Planner planner = *this;
      Config::Train train = fixed;
      const std::string remedy = change(planner, train, i);
      if (planner.fastest(train)) return found.push_back(remedy);
    }
  };
  search(1, [](Planner&, Config::Train& train, int) {
    const auto precision = train.precision;
    train = {};
    train.precision = precision;
    return "train.micro_batch_size, recompute, sharding, reduce_every and state left at auto";
  });
  search(1, [](Planner&, Config::Train& train, int) {
    train.precision = Precision::kBf16;
    return "train.precision: bf16";
  });
  search(1, [](Planner& planner, Config::Train&, int) {
    planner.evaluates_ = false;
    return "eval.enabled: false";
  });
  search(hardware_.device == DeviceKind::kCuda ? 9 : 0,
         [](Planner& planner, Config::Train&, int i) {
           return fmt::format("{} GPUs", planner.hardware_.ranks <<= i);
         });
  search(5, [](Planner& planner, Config::Train&, int i) {
    return fmt::format("data.sequence_length: {}",
                       planner.length_ = ceil_div(planner.length_, 1 << i));
  });
  search(200, [](Planner& planner, Config::Train&, int i) {
    int64_t& bytes = planner.hardware_.memory_bytes;
    bytes = std::llround(double(bytes) * std::pow(1.05, i));
    return format_bytes(bytes) + " for each rank";
  });
  return found.empty() ? "the job is far too large"
                       : fmt::format("it would fit with {}", fmt::join(found, ", or "));
}

std::string describe(const MemoryPlan& plan, int ranks) {
  std::string text =
      fmt::format("{} with {} state, micro-batch {}, {} blocks recomputed", name_of(plan.precision),
                  name_of(plan.state), plan.micro_batch_size, plan.recompute);
  if (plan.sharding == Sharding::kParameters) text += ", parameters sharded";
  if (ranks > 1) {
    text += plan.reduce_every == ReduceEvery::kStep ? ", gradients reduced every step"
                                                    : ", gradients reduced every micro-batch";
  }
  return text;
}

}  // namespace endprompt
