#pragma once

#include <cstdint>

#include "endprompt/config/config.h"
#include "endprompt/data/dataset.h"
#include "endprompt/train/checkpoint.h"
#include "endprompt/train/stored_model.h"

namespace endprompt {

/// Resolves the sequence length and the RoPE of `config` against the base model, and returns the
/// architecture that is trained and exported.
hf::Architecture extend(const hf::Architecture& base, Config& config);

/// Checks the method's settings and resolves `data.waves`. It then tokenizes as much of the corpus
/// as the budget needs, or finds that in the cache.
Dataset open_dataset(Config& config, const StoredModel& model);

/// The model's own weights, or random ones under `train.from_scratch`.
std::unique_ptr<hf::TensorSource> initial_weights(const Config& config, const StoredModel& model);

/// The samples and steps that a run is to take, from `start` on.
class Budget {
 public:
  /// `samples_per_epoch` matters only for a budget in epochs, whose last batch may be short.
  Budget(const Config& config, int64_t samples_per_epoch, const Progress& start = {});

  int64_t samples() const { return samples_; }
  int64_t steps() const { return steps_; }
  Range next_batch(const Progress& progress) const;
  double learning_rate(int64_t step) const;

 private:
  Config::Train train_;
  int64_t samples_;
  int64_t steps_;
};

}  // namespace endprompt
