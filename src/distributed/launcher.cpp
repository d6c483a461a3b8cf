#include "endprompt/distributed/launcher.h"

#include <algorithm>
#include <cstring>
#include <format>
#include <map>
#include <system_error>

#include <omp.h>
#include <spdlog/spdlog.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "distributed/store.h"
#include "endprompt/base/error.h"
#include "endprompt/base/process.h"
#include "endprompt/base/signals.h"

namespace endprompt::distributed {
namespace {

/// The variables that torchrun sets, over our own environment.
std::vector<std::string> rank_environment(int rank, int ranks, uint16_t port) {
  std::map<std::string, std::string> variables{
      {"RANK", std::to_string(rank)},
      {"LOCAL_RANK", std::to_string(rank)},
      {"WORLD_SIZE", std::to_string(ranks)},
      {"LOCAL_WORLD_SIZE", std::to_string(ranks)},
      {"MASTER_ADDR", "127.0.0.1"},
      {"MASTER_PORT", std::to_string(port)},
      {"TORCHELASTIC_USE_AGENT_STORE", "True"},
      {"ENDPROMPT_LAUNCHER", "1"},
      {"OMP_NUM_THREADS", environment("OMP_NUM_THREADS")
                              .value_or(std::to_string(std::max(1, omp_get_num_procs() / ranks)))}};
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!variables.contains(std::string(*entry, std::strcspn(*entry, "="))))
      entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : variables) entries.push_back(std::format("{}={}", name, value));
  return entries;
}

pid_t start(std::vector<std::string>& arguments, std::vector<std::string> variables) {
  const std::string program = own_program();
  const std::vector<char*> argv = c_strings(arguments);
  const std::vector<char*> envp = c_strings(variables);
  const pid_t launcher = ::getpid();
  const pid_t child = ::fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a rank");
  if (child > 0) return child;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() == launcher) ::execve(program.c_str(), argv.data(), envp.data());
  ::_exit(kFailure);
}

}  // namespace

int launch(int ranks, std::vector<std::string> arguments) {
  // The CUDA driver may already have started a thread, on which a signal can land instead.
  sigset_t awaited = block_stop_signals();
  sigaddset(&awaited, SIGCHLD);
  ::pthread_sigmask(SIG_BLOCK, &awaited, nullptr);
  static const pthread_t waiter = ::pthread_self();
  for (const int signal : stop_signals())
    std::signal(signal, [](int taken) { ::pthread_kill(waiter, taken); });
  std::signal(SIGCHLD, SIG_DFL);  // If it were inherited as ignored, there would be no exit codes.

  const Store store = Store::serve(0, /*loopback_only=*/true);
  std::map<pid_t, int> running;
  for (int rank = 0; rank < ranks; ++rank) {
    running[start(arguments, rank_environment(rank, ranks, store.port()))] = rank;
  }
  const auto signal_all = [&](int signal) {
    for (const auto& [child, rank] : running) ::kill(child, signal);
  };

  int result = kSuccess;
  bool failed = false;
  while (!running.empty()) {
    const timespec patience{1, 0};
    const int signal = ::sigtimedwait(&awaited, nullptr, &patience);
    if (signal > 0 && signal != SIGCHLD) signal_all(signal);
    int status = 0;
    for (pid_t child = 0; (child = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto ended = running.extract(child);
      if (!ended || failed) continue;
      result = WIFEXITED(status) ? WEXITSTATUS(status) : kFailure;
      if (WIFSIGNALED(status)) {
        spdlog::error("rank {} died of signal {} ({})", ended.mapped(), WTERMSIG(status),
                      ::strsignal(WTERMSIG(status)));
      }
      failed = result != kSuccess && result != kResumable;
      if (failed) signal_all(SIGKILL);
    }
  }
  return result;
}

}  // namespace endprompt::distributed
