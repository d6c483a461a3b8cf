#include <iostream>

#include <endprompt/commands/commands.h>
#include <endprompt/train/trainer.h>

int main(int argc, char** argv) {
  const std::vector<std::string> overrides(argv + 2, argv + argc);
  const endprompt::Config config = endprompt::load_config(argv[1], overrides);
  if (endprompt::train(config) == endprompt::Outcome::kStopped) return 75;
  endprompt::export_run(config.output, config.output + "/export", {}, std::cout);
}
