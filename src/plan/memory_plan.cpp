#include "endprompt/plan/memory_plan.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>
#include <vector>

#include "endprompt/base/text.h"

namespace endprompt {
namespace {

template <typename T>
std::vector<T> options(const Auto<T>& fixed, const std::vector<T>& all) {
  return fixed ? std::vector<T>{*fixed} : all;
}

}  // namespace

Planner::Planner(const RunSpec& spec, const Hardware& hardware)
    : Planner(spec, hardware, hf::training_layout(spec.extended, spec.trainable)) {}

Planner::Planner(const RunSpec& spec, const Hardware& hardware, const hf::TrainingLayout& layout)
    : model_(spec.extended),
      length_(spec.data.sequence_length),
      base_window_(spec.base_window),
      fills_window_(spec.data.positions.method == Method::kFull),
      batch_size_(spec.optimizer.batch_size),
      hardware_(hardware),
      groups_(spec.data.positions.attention_groups),
      distills_(spec.distills()),
      merges_(spec.trainable.lora.rank > 0),
      amplifies_(spec.data.positions.method == Method::kInterleaved &&
                 spec.data.positions.interleaved.amplify),
      head_trains_(layout.trains_whole(model_.tied_embeddings ? 0 : model_.blocks + 1)),
      whole_(layout.model),
      trained_(layout.trained),
      frozen_(layout.frozen) {}

// In every layout, the unit before the head is a block.
Planner::Sizes::Sizes(const hf::Layout& layout)
    : all(hf::parameter_count(layout)), block(layout.end()[-2].size()) {}

std::optional<MemoryPlan> Planner::fastest(const Config::MemoryChoices& fixed,
                                           bool evaluates) const {
  // Past this many tokens a pass is no faster for being larger.
  const int64_t saturating = hardware_.device == DeviceKind::kCuda ? 32768 : 2048;
  std::vector<int64_t> sizes{1};
  while (sizes.back() < std::min(samples_per_rank(), saturating / length_))
    sizes.push_back(sizes.back() + 1);

  const Precision precision = fixed.precision.value_or(default_precision(hardware_.device));
  const auto fastest_with = [&](Precision state, Auto<bool> offloaded) {
    std::optional<MemoryPlan> best;
    for (const auto [offload, sharding, every, size] : std::views::cartesian_product(
             options(offloaded, {false, true}),
             options(fixed.sharding, {Sharding::kGradients, Sharding::kParameters}),
             options(fixed.reduce_every, {ReduceEvery::kMicroBatch, ReduceEvery::kStep}),
             options(fixed.micro_batch_size, sizes))) {
      const auto plan = with_least_recompute({precision, state, sharding, every, size, 0,
                                              head_chunk_rows(precision), evaluates, offload},
                                             fixed.recompute);
      if (plan && (!best || seconds_per_step(*plan) < seconds_per_step(*best))) best = plan;
    }
    return best;
  };
  // Offloading is for speed. The state's format, which shapes the result, goes by the GPUs alone.
  const bool wide =
      precision == Precision::kFp32 || fastest_with(Precision::kFp32, /*offloaded=*/false);
  return fastest_with(fixed.state.value_or(wide ? Precision::kFp32 : Precision::kBf16),
                      fixed.offload);
}

std::optional<MemoryPlan> Planner::with_least_recompute(MemoryPlan plan,
                                                        Auto<int64_t> fixed) const {
  // Pinned memory cannot be swapped, so half is left to the system and to the page cache.
  if (offloaded_bytes(plan) > hardware_.host_bytes / 2) return std::nullopt;
  const int64_t most = std::min(fixed.value_or(model_.blocks), model_.blocks);
  for (plan.recompute = fixed ? most : 0; plan.recompute <= most; ++plan.recompute) {
    if (memory(plan).total() <= hardware_.usable_bytes()) return plan;
  }
  return std::nullopt;
}

std::string Planner::remedies(const Config::MemoryChoices& fixed, bool evaluates) const {
  struct Trial {
    Planner planner;
    Config::MemoryChoices fixed;
    bool evaluates;
  };
  std::vector<std::string> found;
  // The first of `count` ever larger changes that makes a plan fit.
  const auto search = [&](int count, auto change) {
    for (int i = 1; i <= count; ++i) {
      Trial trial{*this, fixed, evaluates};
      const std::string remedy = change(trial, i);
      if (remedy.empty()) return;
      if (trial.planner.fastest(trial.fixed, trial.evaluates)) return found.push_back(remedy);
    }
  };
  search(1, [&](Trial& trial, int) {
    trial.fixed = {.precision = fixed.precision};
    return "train.micro_batch_size, recompute, sharding, reduce_every, offload and state left at "
           "auto";
  });
  search(1, [](Trial& trial, int) {
    trial.fixed.precision = Precision::kBf16;
    return "train.precision: bf16";
  });
  search(1, [](Trial& trial, int) {
    trial.evaluates = false;
    return "eval.enabled: false";
  });
  search(hardware_.device == DeviceKind::kCuda ? 9 : 0, [](Trial& trial, int i) {
    return std::format("{} GPUs", trial.planner.hardware_.ranks <<= i);
  });
  search(8, [&](Trial& trial, int i) -> std::string {
    // fp8 needs a multiple of 16, and every method has room in 256.
    const int64_t length = trial.planner.length_ = (length_ >> i) / 16 * 16;
    if (length < 256 || (fills_window_ && length <= base_window_)) return "";
    if (fills_window_) trial.planner.model_.window = length;
    return std::format("{}: {}", fills_window_ ? "context.target_length" : "data.sequence_length",
                       length);
  });
  search(200, [](Trial& trial, int i) {
    int64_t& bytes = trial.planner.hardware_.memory_bytes;
    constexpr int64_t kGiB = int64_t{1} << 30;  // So that the figure as it is printed will do.
    bytes = round_up(std::llround(double(bytes) * std::pow(1.05, i)), kGiB);
    return format_bytes(bytes) + " for each rank";
  });
  return found.empty() ? "the job is far too large"
                       : std::format("it would fit with {}", join(found, ", or "));
}

std::string describe(const MemoryPlan& plan, int ranks) {
  std::string text =
      std::format("{} with {} state, micro-batch {}, {} blocks recomputed", name_of(plan.precision),
                  name_of(plan.state), plan.micro_batch_size, plan.recompute);
  if (plan.sharding == Sharding::kParameters) text += ", parameters sharded";
  if (plan.offload) text += ", moments in host memory";
  if (ranks > 1) {
    text += plan.reduce_every == ReduceEvery::kStep ? ", gradients reduced every step"
                                                    : ", gradients reduced every micro-batch";
  }
  return text;
}

}  // namespace endprompt
