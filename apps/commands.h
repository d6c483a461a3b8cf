#pragma once

#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace endprompt::cli {

/// Declares every subcommand. The chosen one runs as `app` parses, and may set `exit_code`.
void add_commands(CLI::App& app, const std::vector<std::string>& arguments, int& exit_code);

}  // namespace endprompt::cli
