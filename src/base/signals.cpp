#include "endprompt/base/signals.h"

#include <atomic>
#include <ctime>

#include <unistd.h>

#include "endprompt/base/error.h"

namespace endprompt {
namespace {

std::atomic<time_t> requested_at = 0;

void note(int signal) {
  // One signal often arrives twice: from the terminal or scheduler, and again from a launcher.
  constexpr time_t kEchoSeconds = 2;
  const time_t now = std::time(nullptr);
  time_t first = 0;
  if (requested_at.compare_exchange_strong(first, now)) return;
  if (signal == SIGINT && now - first >= kEchoSeconds) ::_exit(kResumable);
}

void handle(void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  for (const int signal : stop_signals()) ::sigaction(signal, &action, nullptr);
}

sigset_t mask(int how) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : stop_signals()) sigaddset(&signals, signal);
  ::pthread_sigmask(how, &signals, nullptr);
  return signals;
}

}  // namespace

const std::vector<int>& stop_signals() {
  static const std::vector<int> signals = [] {
    struct sigaction hangup{};
    ::sigaction(SIGHUP, nullptr, &hangup);
    return hangup.sa_handler == SIG_IGN ? std::vector{SIGTERM, SIGINT, SIGUSR1}
                                        : std::vector{SIGTERM, SIGINT, SIGUSR1, SIGHUP};
  }();
  return signals;
}

void exit_on_stop_signal() {
  handle([](int /*signal*/) { ::_exit(kResumable); });
  mask(SIG_UNBLOCK);
}

void note_stop_signals() {
  handle(note);
  std::signal(SIGPIPE, SIG_IGN);  // A hang-up also ends the `tee` that the log goes through.
}

bool stop_was_requested() { return requested_at != 0; }

sigset_t block_stop_signals() { return mask(SIG_BLOCK); }

}  // namespace endprompt
