#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "endprompt/config/config.h"
#include "endprompt/data/position_plan.h"
#include "endprompt/data/token_cache.h"

namespace endprompt {

/// The endless sequence of a run's samples, epoch after epoch.
class Dataset {
 public:
  Dataset(const Config& config, PlanSettings settings, TokenCache corpus);

  const PlanSettings& settings() const { return settings_; }
  const TokenCache::Summary& corpus() const { return corpus_.summary(); }
  int64_t samples_per_epoch() const { return corpus().tokens / settings_.sequence_length; }

  /// The stretch of the corpus that sample `index` owns.
  Tokens window(int64_t index) const;
  /// A function of the seed and `index` alone.
  Sample sample(int64_t index) const;

 private:
  int64_t seed_;
  bool shuffle_;
  PlanSettings settings_;
  TokenCache corpus_;
};

/// Samples of one length, flattened to [samples * length] and shifted for next-token prediction:
/// token i predicts `targets[i]` with `weights[i]`. A sample's last token has weight 0.
struct Batch {
  int64_t samples = 0;
  std::vector<int64_t> tokens;
  std::vector<int64_t> positions;
  std::vector<int64_t> targets;
  std::vector<float> weights;
};

/// Divides the weights by `total_weight`. When that is the whole step's, the micro-batches' losses
/// and gradients simply add up.
Batch collate(std::span<const Sample> samples, double total_weight);

double total_weight(std::span<const Sample> samples);

}  // namespace endprompt
