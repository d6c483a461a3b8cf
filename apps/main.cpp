#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <format>
#include <iostream>

#include <CLI/CLI.hpp>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "commands.h"
#include "endprompt/base/driver.h"
#include "endprompt/base/error.h"
#include "endprompt/base/progress.h"
#include "endprompt/version.h"

namespace {

/// "error: " and "warning: " before those, and nothing before progress.
class Severity : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/,
              spdlog::memory_buf_t& line) override {
    if (message.level < spdlog::level::warn) return;
    line.append(std::string_view(message.level == spdlog::level::warn ? "warning: " : "error: "));
  }
  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<Severity>();
  }
};

void log_to_stderr() {
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<Severity>('*').set_pattern(std::format(
      "{}%*%v", endprompt::logs_to_terminal() ? endprompt::ProgressLine::kEraseLine : ""));
  spdlog::set_default_logger(spdlog::stderr_logger_mt("endprompt"));
  spdlog::set_formatter(std::move(formatter));
}

int run(int argc, char** argv) {
  CLI::App app("Extends the context window of LLaMA-family models by training on short sequences.",
               "endprompt");
  app.set_version_flag("--version", std::string("endprompt ") + endprompt::kVersion);
  app.footer(
      "Example:\n"
      "  endprompt extend HuggingFaceTB/SmolLM-135M --target 8k --out smollm-8k\n"
      "  endprompt train --model HuggingFaceTB/SmolLM-135M --data books/ --target 8x --out "
      "runs/smollm\n"
      "  endprompt train --config configs/llama3_64k.json --set data.files=my_corpus/\n"
      "  endprompt export runs/llama3_64k --out llama3-64k\n"
      "  endprompt eval llama3-64k --data books/");
  app.require_subcommand(1);
  int exit_code = endprompt::kSuccess;
  endprompt::cli::add_commands(app, {argv, argv + argc}, exit_code);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw endprompt::InputError("{}; see --help", error.what());
  }
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
  return exit_code;
}

int exit_code_of_run(int argc, char** argv) try {
  endprompt::restart_for_forward_compatibility(argv);
  std::signal(SIGXFSZ, SIG_IGN);  // A file size limit is then an error like a full disk.
  std::ios::sync_with_stdio(false);
  log_to_stderr();
  return run(argc, argv);
} catch (const std::exception& error) {
  spdlog::error(endprompt::first_line_of(error));
  return endprompt::exit_code_of(error);
}

}  // namespace

int main(int argc, char** argv) {
  const int code = exit_code_of_run(argc, argv);
  std::cout.flush();
  std::fflush(nullptr);
  std::quick_exit(code);  // LibTorch would take a tenth of a second to unregister its operators.
}
