#include "train/reporter.h"

#include <algorithm>
#include <format>
#include <utility>

#include <spdlog/spdlog.h>

#include "endprompt/base/text.h"

namespace endprompt {

nlohmann::ordered_json Reporter::report(const StepMetrics& metrics) {
  const auto now = Clock::now();
  const double seconds = std::chrono::duration<double>(now - std::exchange(previous_, now)).count();
  const double rate = double(metrics.tokens) / seconds;
  // The first step warms caches up, so the second replaces it in the mean.
  mean_seconds_ += (seconds - mean_seconds_) / double(std::clamp<int64_t>(steps_timed_++, 1, 200));

  if (metrics.skipped) {
    spdlog::warn("step {} is skipped: its loss ({}) or gradient norm ({}) is not finite",
                 metrics.step, metrics.loss, metrics.grad_norm);
  } else {
    const std::string text = std::format(
        "step {}/{}  loss {:.4f}  {:.0f} tokens/s  {} left  grad norm {:.3f}  lr {:.2e}  {}",
        metrics.step, last_step_, metrics.loss, rate,
        format_duration(mean_seconds_ * double(last_step_ - metrics.step)), metrics.grad_norm,
        metrics.learning_rate, format_bytes(metrics.peak_memory_bytes));
    metrics.step == last_step_ ? spdlog::info(text)
                               : line_.show(double(metrics.step) / double(last_step_), text);
  }
  nlohmann::ordered_json line{{"step", metrics.step},
                              {"loss", metrics.loss},
                              {"grad_norm", metrics.grad_norm},
                              {"learning_rate", metrics.learning_rate},
                              {"tokens_per_second", rate},
                              {"model_flops_per_second", rate * flops_per_token_},
                              {"peak_memory_bytes", metrics.peak_memory_bytes},
                              {"total_tokens", metrics.total_tokens},
                              {"skipped", metrics.skipped}};
  if (metrics.held_out_loss) {
    spdlog::info("held-out loss at step {}: {:.4f}", metrics.step, *metrics.held_out_loss);
    line["held_out_loss"] = *metrics.held_out_loss;
  }
  return line;
}

void report_profile(const ops::Profile& profile, const std::filesystem::path& file) {
  const auto entries = profile.entries();
  double total = 0;
  for (const auto& [name, entry] : entries) total += entry.seconds;
  Json document;
  std::string line = "profile:";
  for (const auto& [name, entry] : entries) {
    document[name] = {
        {"calls", entry.calls}, {"seconds", entry.seconds}, {"share", entry.seconds / total}};
    line += std::format(" {} {:.1f}%", name, 100 * entry.seconds / total);
  }
  write_json(file, document);
  spdlog::info(line);
}

}  // namespace endprompt
