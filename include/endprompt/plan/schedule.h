#pragma once

#include <cstdint>
#include <variant>

#include "endprompt/base/math.h"
#include "endprompt/config/config.h"
#include "endprompt/store/checkpoint.h"

namespace endprompt {

struct StepBudget {
  int64_t steps;
};
struct TokenBudget {
  int64_t tokens;
};
struct EpochBudget {
  double epochs;
};
using Budget = std::variant<StepBudget, TokenBudget, EpochBudget>;

/// Which samples each step takes from `start` on, and at what learning rate.
class StepSchedule {
 public:
  /// Only under a budget in epochs can the last batch be short.
  StepSchedule(const Config::Optimizer& optimizer, const Budget& budget, int64_t sequence_length,
               int64_t samples_per_epoch, const Progress& start);

  // Counted from the run's beginning.
  int64_t samples() const { return samples_; }
  int64_t steps() const { return steps_; }

  Range batch_from(int64_t first_sample) const;
  /// Steps count from 1.
  double learning_rate(int64_t step) const;

 private:
  Config::Optimizer optimizer_;
  int64_t samples_;
  int64_t steps_;
};

}  // namespace endprompt
