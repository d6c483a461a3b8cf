#include "endprompt/base/process.h"

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <format>
#include <system_error>

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace endprompt {

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::filesystem::path user_cache_folder() {
  return environment("XDG_CACHE_HOME").value_or(environment("HOME").value_or(".") + "/.cache");
}

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

void* load_function(const char* module, const char* name) {
  void* library = ::dlopen(module, RTLD_NOW);
  void* function = library != nullptr ? ::dlsym(library, name) : nullptr;
  if (function == nullptr) throw std::runtime_error(::dlerror());
  return function;
}

ProgramResult run_program(std::vector<std::string> arguments) {
  const std::vector<char*> argv = c_strings(arguments);
  std::array<int, 2> pipe{};
  if (::pipe2(pipe.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category());
  const auto [reader, writer] = pipe;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, writer, STDOUT_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  ::close(writer);

  ProgramResult result;
  std::array<char, 4096> buffer{};
  for (ssize_t count = 0; (count = ::read(reader, buffer.data(), buffer.size())) > 0;) {
    result.output.append(buffer.data(), count);
  }
  ::close(reader);
  if (error != 0) return {false, std::format("cannot run {}: {}", argv[0], std::strerror(error))};
  int status = 0;
  result.succeeded = ::waitpid(child, &status, 0) == child && status == 0;
  return result;
}

}  // namespace endprompt
