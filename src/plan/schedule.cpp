#include "endprompt/plan/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace endprompt {

StepSchedule::StepSchedule(const Config::Optimizer& optimizer, const Budget& budget,
                           int64_t sequence_length, int64_t samples_per_epoch,
                           const Progress& start)
    : optimizer_(optimizer) {
  constexpr double kMostSamples = 0x1p53;
  const int64_t batch = optimizer.batch_size;
  if (const auto* by_steps = std::get_if<StepBudget>(&budget)) {
    samples_ = start.samples + (by_steps->steps - start.step) * batch;
  } else if (const auto* by_tokens = std::get_if<TokenBudget>(&budget)) {
    const int64_t wanted = ceil_div(by_tokens->tokens, sequence_length);
    samples_ = start.samples + round_up(std::max<int64_t>(0, wanted - start.samples), batch);
  } else {
    const double epochs = std::get<EpochBudget>(budget).epochs;
    const double wanted = epochs * double(samples_per_epoch);
    if (wanted > kMostSamples) throw InputError("train.epochs: {} is too many", epochs);
    samples_ = std::max<int64_t>(1, std::llround(wanted));
  }
  samples_ = std::max(samples_, start.samples);
  steps_ = start.step + ceil_div(samples_ - start.samples, batch);
}

Range StepSchedule::batch_from(int64_t first_sample) const {
  return {first_sample, std::min(samples_, first_sample + optimizer_.batch_size)};
}

double StepSchedule::learning_rate(int64_t step) const {
  const double peak = optimizer_.learning_rate;
  const int64_t warmup = optimizer_.warmup_steps;
  if (step <= warmup) return peak * (double(step) / double(warmup));
  const double elapsed = double(step - 1 - warmup) / double(steps_ - warmup);
  switch (optimizer_.schedule) {
    case Schedule::kCosine:
      return peak * (1 + std::cos(std::numbers::pi * elapsed)) / 2;
    case Schedule::kLinear:
      return peak * (1 - elapsed);
    case Schedule::kConstant:
      break;
  }
  return peak;
}

}  // namespace endprompt
