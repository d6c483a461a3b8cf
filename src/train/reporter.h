#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>

#include "endprompt/base/json.h"
#include "endprompt/base/progress.h"
#include "endprompt/ops/profile.h"

namespace endprompt {

struct StepMetrics {
  int64_t step;
  double loss;
  double grad_norm;
  double learning_rate;
  int64_t tokens;        ///< In this step, over all ranks, without padding.
  int64_t total_tokens;  ///< Since the run began.
  int64_t peak_memory_bytes;
  bool skipped;
  std::optional<double> held_out_loss;
};

/// Times the steps, and logs the progress line.
class Reporter {
 public:
  Reporter(int64_t last_step, double flops_per_token)
      : last_step_(last_step), flops_per_token_(flops_per_token) {}

  /// Call as each step ends. Returns its line for metrics.jsonl.
  nlohmann::ordered_json report(const StepMetrics& metrics);

 private:
  using Clock = std::chrono::steady_clock;

  int64_t last_step_;
  double flops_per_token_;
  int64_t steps_timed_ = 0;
  double mean_seconds_ = 0;
  Clock::time_point previous_ = Clock::now();
  ProgressLine line_{/*log_interval=*/std::chrono::seconds(1), /*silence=*/{}};
};

/// Writes a step's profile, and logs each operator's share.
void report_profile(const ops::Profile& profile, const std::filesystem::path& file);

}  // namespace endprompt
