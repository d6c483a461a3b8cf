#pragma once

#include <mutex>
#include <string>
#include <string_view>

#include <sys/types.h>

#include "endprompt/base/json.h"

namespace endprompt::hf {

/// Calls the functions of one of the modules in src/hf/python/, in a process that starts on first
/// use. Threads take turns.
class PythonModule {
 public:
  explicit PythonModule(std::string_view source) : source_(source) {}
  PythonModule(const PythonModule&) = delete;
  PythonModule& operator=(const PythonModule&) = delete;
  ~PythonModule();

  /// An exception there is an InputError here, which begins with `failure` and has no credentials.
  Json call(const char* function, const Json& arguments, std::string_view failure);

 private:
  void start(std::string_view failure);
  void send(const Json& message) const;

  std::string_view source_;
  std::mutex mutex_;
  pid_t process_ = 0;
  int socket_ = -1;
};

}  // namespace endprompt::hf
