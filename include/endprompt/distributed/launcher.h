#pragma once

#include <string>
#include <vector>

namespace endprompt::distributed {

/// Starts `ranks` copies of this program with `arguments`, on loopback, and returns the job's exit
/// code. It passes stop signals on. If a rank fails the others are killed, and if the launcher
/// itself is killed the kernel kills them all.
int launch(int ranks, std::vector<std::string> arguments);

}  // namespace endprompt::distributed
