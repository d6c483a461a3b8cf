#include "train/reporter.h"

#include <algorithm>
#include <utility>

#include <spdlog/spdlog.h>

#include "endprompt/base/json.h"
#include "endprompt/base/text.h"

namespace endprompt {

std::string Reporter::report(const StepMetrics& metrics) {
  const auto now = Clock::now();
  const double seconds = std::chrono::duration<double>(now - std::exchange(previous_, now)).count();
  const double rate = double(metrics.tokens) / seconds;
  // The first step warms caches up, so the second replaces it in the mean.
  mean_seconds_ += (seconds - mean_seconds_) / double(std::clamp<int64_t>(steps_timed_++, 1, 200));

  if (metrics.skipped) {
    spdlog::warn("step {} is skipped: its loss ({}) or gradient norm ({}) is not finite",
                 metrics.step, metrics.loss, metrics.grad_norm);
  } else if (now - logged_ >= std::chrono::seconds(1) || metrics.step == last_step_) {
    logged_ = now;
    spdlog::info(
        "step {}/{}  loss {:.4f}  grad norm {:.3f}  lr {:.2e}  {:.0f} tokens/s  {}  {} left",
        metrics.step, last_step_, metrics.loss, metrics.grad_norm, metrics.learning_rate, rate,
        format_bytes(metrics.peak_memory_bytes),
        format_duration(mean_seconds_ * double(last_step_ - metrics.step)));
  }
  return nlohmann::ordered_json{{"step", metrics.step},
                                {"loss", metrics.loss},
                                {"grad_norm", metrics.grad_norm},
                                {"learning_rate", metrics.learning_rate},
                                {"tokens_per_second", rate},
                                {"model_flops_per_second", rate * flops_per_token_},
                                {"peak_memory_bytes", metrics.peak_memory_bytes},
                                {"total_tokens", metrics.total_tokens},
                                {"skipped", metrics.skipped}}
      .dump();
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
    line += fmt::format(" {} {:.1f}%", name, 100 * entry.seconds / total);
  }
  write_json(file, document);
  spdlog::info(line);
}

}  // namespace endprompt
