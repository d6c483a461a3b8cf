#pragma once

#include <cstdint>
#include <format>
#include <stdexcept>
#include <string>
#include <utility>

namespace endprompt {

/// A fault in what the user gave us. The message is one line that names the file or key, what was
/// expected and what was found. The command line turns it into exit code 2.
class InputError : public std::runtime_error {
 public:
  template <typename... Args>
  explicit InputError(std::format_string<Args...> message, Args&&... args)
      : std::runtime_error(std::format(message, std::forward<Args>(args)...)) {}
};

enum ExitCode : uint8_t { kSuccess = 0, kFailure = 1, kBadInput = 2, kResumable = 75 };

inline ExitCode exit_code_of(const std::exception& error) {
  return dynamic_cast<const InputError*>(&error) != nullptr ? kBadInput : kFailure;
}

/// LibTorch follows its messages with a stack trace.
inline std::string first_line_of(const std::exception& error) {
  const std::string message = error.what();
  return message.substr(0, message.find('\n'));
}

}  // namespace endprompt
