#pragma once

#include <stdexcept>
#include <utility>

#include <fmt/core.h>

namespace endprompt {

/// A fault in what the user gave us. The message is one line that names the file or key, what was
/// expected and what was found. The command line turns it into exit code 2.
class InputError : public std::runtime_error {
 public:
  template <typename... Args>
  explicit InputError(fmt::format_string<Args...> message, Args&&... args)
      : std::runtime_error(fmt::format(message, std::forward<Args>(args)...)) {}
};

}  // namespace endprompt
