#include "endprompt/base/progress.h"

#include <algorithm>
#include <cstdio>
#include <format>
#include <string>

#include <spdlog/spdlog.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "endprompt/base/process.h"

namespace endprompt {

bool logs_to_terminal() { return ::isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb"; }

ProgressLine::~ProgressLine() {
  if (drawn_) std::fwrite(kEraseLine.data(), 1, kEraseLine.size(), stderr);
}

void ProgressLine::show(double done, std::string_view text) {
  constexpr size_t kCells = 16;
  if (Clock::now() < due_ || !spdlog::should_log(spdlog::level::info)) return;
  if (!logs_to_terminal()) {
    due_ = Clock::now() + log_interval_;
    return spdlog::info(text);
  }
  due_ = Clock::now() + std::chrono::milliseconds(100);
  const std::string filled(static_cast<size_t>(std::clamp(done, 0.0, 1.0) * kCells), '#');
  std::string line = std::format("[{:-<{}}] {}", filled, kCells, text);
  if (winsize size{}; ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
    line = line.substr(0, size.ws_col - 1);  // A line that wraps cannot be redrawn.
  }
  std::fputs(std::format("{}{}\r", kEraseLine, line).c_str(), stderr);  // The terminal may be gone.
  drawn_ = true;
}

}  // namespace endprompt
