#include <cerrno>
#include <system_error>

#include <unistd.h>

#include "endprompt/base/process.h"
#include "libtorch_commands.h"

namespace endprompt::cli {

LibTorchCommands with_libtorch(const Arguments& arguments) {
  const std::string program = own_program().parent_path().parent_path() / "libexec/endprompt";
  Arguments copy = arguments;
  ::execv(program.c_str(), c_strings(copy).data());
  throw std::system_error(errno, std::generic_category(), program);
}

}  // namespace endprompt::cli
