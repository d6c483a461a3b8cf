#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "endprompt/config/config.h"
#include "endprompt/hf/layout.h"
#include "endprompt/plan/run_spec.h"

namespace endprompt {

/// What recomputing a block adds to its arithmetic: a forward pass less its last product.
inline constexpr double kRecomputedShare = 0.25;

/// What a job runs on, or would run on.
struct Hardware {
  DeviceKind device = DeviceKind::kCpu;
  int ranks = 1;
  int ranks_per_node = 1;
  int64_t memory_bytes = 0;  ///< Each rank's total, used or not, so that a plan is repeatable.
  bool has_fp8 = true;
  int64_t host_bytes = 0;  ///< Beside a GPU, each rank's share of its node's memory.

  /// What tensors may take of that.
  int64_t usable_bytes() const;
};

/// The choices that trade memory for speed. Apart from the two number formats, they change only the
/// rounding.
struct MemoryPlan {
  Precision precision;
  Precision state;
  Sharding sharding;
  ReduceEvery reduce_every;
  int64_t micro_batch_size;
  int64_t recompute;
  int64_t head_chunk_rows;  ///< How many tokens' logits exist at a time.
  bool evaluates;           ///< Then there is room for a KV cache of the whole window.
  bool offload;             ///< The moments are in host memory.

  /// Of a rank's shard of the gradient. One rank has nothing to reduce, so under `kStep` its whole
  /// fp32 gradient is that shard.
  Precision gradient(int ranks) const {
    return ranks == 1 && reduce_every == ReduceEvery::kStep ? Precision::kFp32 : state;
  }
};

/// One rank's peak, in bytes.
struct MemoryEstimate {
  int64_t state = 0;        ///< Its shards of the master weights, gradients and moments.
  int64_t weights = 0;      ///< Working and frozen weights, where they are not those shards.
  int64_t gradients = 0;    ///< Whole fp32 gradients that await reduction.
  int64_t activations = 0;  ///< Kept for the backward pass.
  int64_t workspace = 0;  ///< Temporaries, the logits' chunk or a KV cache, and the libraries' own.

  int64_t total() const { return state + weights + gradients + activations + workspace; }
};

struct PlanCosts {
  MemoryEstimate memory;
  int64_t offloaded_bytes;  ///< Each rank's, in host memory.
  int64_t checkpoint_bytes;
  int64_t bytes_sent_per_step;  ///< By each rank.
  /// Matrix products and causal attention, forward and backward, without recomputation. Packed
  /// examples count as if they were one.
  double flops_per_token;
};

/// Estimates what plans cost for one model, batch and machine, and chooses among them.
class Planner {
 public:
  Planner(const RunSpec& spec, const Hardware& hardware);

  /// The fastest plan that fits and has the `fixed` choices, with fp32 state if any has room for
  /// it.
  std::optional<MemoryPlan> fastest(const Config::MemoryChoices& fixed, bool evaluates) const;
  /// Where there is none: each change that would be enough by itself, in words.
  std::string remedies(const Config::MemoryChoices& fixed, bool evaluates) const;

  PlanCosts costs(const MemoryPlan& plan) const {
    return {memory(plan), offloaded_bytes(plan), checkpoint_bytes(plan), bytes_sent_per_step(plan),
            flops_per_token()};
  }

 private:
  Planner(const RunSpec& spec, const Hardware& hardware, const hf::TrainingLayout& layout);

  std::optional<MemoryPlan> with_least_recompute(MemoryPlan plan, Auto<int64_t> fixed) const;
  int64_t head_chunk_rows(Precision precision) const;
  MemoryEstimate memory(const MemoryPlan& plan) const;
  int64_t offloaded_bytes(const MemoryPlan& plan) const;
  int64_t checkpoint_bytes(const MemoryPlan& plan) const;
  int64_t bytes_sent_per_step(const MemoryPlan& plan) const;
  double flops_per_token() const;
  int64_t samples_per_rank() const;
  int64_t passes(const MemoryPlan& plan) const;
  int64_t reductions(const MemoryPlan& plan) const;
  /// Whether the products add straight into the gradient that AdamW reads.
  bool adds_in_place(const MemoryPlan& plan) const;
  double seconds_per_step(const MemoryPlan& plan) const;

  hf::Architecture model_;
  int64_t length_;
  int64_t base_window_;
  bool fills_window_;  ///< Under `full`.
  int64_t batch_size_;
  Hardware hardware_;
  int64_t groups_;
  bool distills_;
  bool merges_;  ///< Adapters, into a copy of each block.
  bool amplifies_;
  bool head_trains_;

  /// Numbers of parameters.
  struct Sizes {
    explicit Sizes(const hf::Layout& layout);
    int64_t all;
    int64_t block;
  };
  Sizes whole_;
  Sizes trained_;
  Sizes frozen_;
};

/// "micro-batch 1, 12 blocks recomputed, fp32 state, ..."
std::string describe(const MemoryPlan& plan, int ranks);

}  // namespace endprompt
