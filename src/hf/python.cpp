#include "endprompt/hf/python.h"

#include <array>
#include <cstring>

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "endprompt/base/file.h"
#include "endprompt/base/process.h"
#include "hf/python_sources.h"

namespace endprompt::hf {
namespace {

std::string interpreter() {
  if (const auto chosen = environment("ENDPROMPT_PYTHON")) return *chosen;
  return fs::exists(python::kBuildInterpreter) ? python::kBuildInterpreter : "python3";
}

}  // namespace

PythonModule::~PythonModule() {
  if (process_ == 0) return;
  ::close(socket_);
  ::waitpid(process_, nullptr, 0);
}

void PythonModule::start(std::string_view failure) {
  // -P keeps the working directory off the import path.
  std::vector<std::string> arguments{interpreter(), "-P", "-c", python::kServe};
  const std::vector<char*> argv = c_strings(arguments);
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw std::system_error(errno, std::generic_category());
  const auto [ours, theirs] = ends;

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  ::close(theirs);
  if (error != 0) {
    ::close(ours);
    throw InputError("{} (cannot run {}: {})", failure, argv[0], std::strerror(error));
  }
  process_ = child;
  socket_ = ours;
  send(source_);
}

/// A failure shows when the reply does not come.
void PythonModule::send(const Json& message) const {
  const std::string line = message.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t sent = ::send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0) return;
    rest.remove_prefix(sent);
  }
}

Json PythonModule::call(const char* function, const Json& arguments, std::string_view failure) {
  std::string line;
  {
    const std::scoped_lock turn(mutex_);
    if (process_ == 0) start(failure);
    send({{"function", function}, {"arguments", arguments}});
    std::vector<char> block(size_t{1} << 16);
    while (!line.ends_with('\n')) {
      const ssize_t count = ::read(socket_, block.data(), block.size());
      if (count <= 0)
        throw InputError("{} ({} ended; it must be Python 3.11 or later)", failure, interpreter());
      line.append(block.data(), count);
    }
  }
  Json reply = Json::parse(line);
  if (reply.contains("error"))
    throw InputError("{} ({})", failure, reply["error"].get<std::string>());
  return std::move(reply["result"]);
}

}  // namespace endprompt::hf
