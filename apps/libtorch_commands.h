// Loading LibTorch takes longer than many commands do, so the command line is linked twice:
// bin/endprompt without it, and libexec/endprompt-libtorch with it.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "endprompt/commands/commands.h"

namespace endprompt::cli {

/// The program's command line, from its name on.
using Arguments = std::vector<std::string>;

struct LibTorchCommands {
  /// Returns the exit code.
  int (*train)(const Config& config, std::optional<int> nproc, const Arguments& arguments);
  decltype(&endprompt::dry_run) dry_run;
  decltype(&endprompt::export_run) export_run;
  decltype(&endprompt::inspect) inspect;
  decltype(&endprompt::generate) generate;
  decltype(&endprompt::evaluate) evaluate;
  decltype(&endprompt::extend) extend;
  decltype(&endprompt::doctor) doctor;
};

/// In bin/endprompt this does not return: libexec/endprompt-libtorch takes over the process, and
/// starts on the same `arguments`. Call it before reading any input, which may be a pipe.
LibTorchCommands with_libtorch(const Arguments& arguments);

}  // namespace endprompt::cli
