#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "endprompt/config/config.h"
#include "endprompt/hf/layout.h"

namespace endprompt {

/// What a job runs on, or would run on.
struct Hardware {
  DeviceKind device = DeviceKind::kCpu;
  int ranks = 1;
  int ranks_per_node = 1;
  int64_t memory_bytes = 0;  ///< Each rank's total, used or not, so that a plan is repeatable.

  /// What tensors may take of that.
  int64_t usable_bytes() const;
};

/// The choices that trade memory for speed. Apart from `state`, they change only the rounding.
struct MemoryPlan {
  Precision precision;
  Precision state;
  Sharding sharding;
  ReduceEvery reduce_every;
  int64_t micro_batch_size;
  int64_t recompute;

  /// From a config in which they are all resolved.
  static MemoryPlan of(const Config::Train& train);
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

/// What inference needs beside the weights, for one sequence of `tokens`.
int64_t inference_bytes(const hf::Architecture& model, int64_t tokens, DeviceKind device,
                        Precision precision);

/// Estimates what plans cost for one model, batch and machine, and chooses among them.
class Planner {
 public:
  /// `config` has its sequence length resolved, and `model` is the extended one.
  Planner(const hf::Architecture& model, const Config& config, const Hardware& hardware);

  /// Resolves the `auto` choices of `config` to the fastest plan that fits, with fp32 state if any
  /// plan has room for it. If none fits, it refuses and says what would.
  void resolve(Config& config);

  MemoryEstimate memory(const MemoryPlan& plan) const;
  int64_t checkpoint_bytes(const MemoryPlan& plan) const;
  /// By each rank.
  int64_t bytes_sent_per_step(const MemoryPlan& plan) const;
  /// Matrix products and causal attention, forward and backward, without recomputation. Packed
  /// examples count as if they were one.
  double flops_per_token() const;
  /// How many tokens' logits exist at a time.
  int64_t head_chunk_rows(const MemoryPlan& plan) const;

 private:
  std::optional<MemoryPlan> fastest(const Config::Train& fixed) const;
  std::optional<MemoryPlan> with_least_recompute(MemoryPlan plan, Auto<int64_t> fixed) const;
  std::string remedies(const Config::Train& fixed) const;
  int64_t samples_per_rank() const;
  int64_t passes(const MemoryPlan& plan) const;
  double seconds_per_step(const MemoryPlan& plan) const;

  hf::Architecture model_;
  int64_t length_;
  int64_t batch_size_;
  bool evaluates_;
  Hardware hardware_;
  bool packs_;
  int64_t groups_;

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
