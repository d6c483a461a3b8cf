#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace endprompt {

struct StepMetrics {
  int64_t step;
  double loss;
  double grad_norm;
  double learning_rate;
  int64_t tokens;        ///< In this step, over all ranks.
  int64_t total_tokens;  ///< Since the run began.
  int64_t peak_memory_bytes;
  bool skipped;
};

/// Times the steps, and logs the progress line.
class Reporter {
 public:
  explicit Reporter(int64_t last_step) : last_step_(last_step) {}

  /// Call as each step ends. Returns its line for metrics.jsonl.
  std::string report(const StepMetrics& metrics);

 private:
  using Clock = std::chrono::steady_clock;

  int64_t last_step_;
  int64_t steps_timed_ = 0;
  double mean_seconds_ = 0;
  Clock::time_point previous_ = Clock::now();
  Clock::time_point logged_;
};

}  // namespace endprompt
