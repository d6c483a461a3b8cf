#include <cerrno>
#include <cstdlib>
#include <system_error>

#include <unistd.h>

#include "endprompt/base/process.h"
#include "libtorch_commands.h"

namespace endprompt::cli {

LibTorchCommands with_libtorch(const Arguments& arguments) {
  // By default an OpenMP thread spins for milliseconds at a barrier. Beside one other busy process,
  // that made decoding twenty times as slow. libgomp reads this only as it loads.
  if (!environment("OMP_WAIT_POLICY")) ::setenv("GOMP_SPINCOUNT", "1000", /*replace=*/0);
  const std::string program =
      own_program().parent_path().parent_path() / "libexec/endprompt-libtorch";
  Arguments copy = arguments;
  ::execv(program.c_str(), c_strings(copy).data());
  throw std::system_error(errno, std::generic_category(), program);
}

}  // namespace endprompt::cli
