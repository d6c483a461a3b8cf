#pragma once

#include <csignal>
#include <vector>

namespace endprompt {

/// SIGTERM, SIGINT and SIGUSR1, and SIGHUP unless the process began under `nohup`.
const std::vector<int>& stop_signals();

/// From now on a stop signal ends the process at once, with the exit code of a resumable run.
void exit_on_stop_signal();

/// From now on a stop signal is only noted. A second Ctrl-C still ends the process at once.
void note_stop_signals();
bool stop_was_requested();

/// Holds stop signals back from this thread and the programs it starts, until they call
/// `exit_on_stop_signal`.
sigset_t block_stop_signals();

}  // namespace endprompt
