#pragma once

#include <chrono>
#include <string_view>

namespace endprompt {

/// Whether stderr is a terminal that can redraw a line.
bool logs_to_terminal();

/// Shows how far a long task is: as a bar that is redrawn on a terminal, and in a batch log as a
/// plain line now and then. A log line that begins with `kEraseLine` replaces the bar.
class ProgressLine {
 public:
  static constexpr std::string_view kEraseLine = "\033[K";

  /// Nothing is shown during `silence`, so that a short task says nothing.
  ProgressLine(std::chrono::seconds log_interval, std::chrono::seconds silence)
      : log_interval_(log_interval), due_(Clock::now() + silence) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void show(double done, std::string_view text);

 private:
  using Clock = std::chrono::steady_clock;

  std::chrono::seconds log_interval_;
  Clock::time_point due_;
  bool drawn_ = false;
};

}  // namespace endprompt
