// LibTorch links Gloo and ships none of its headers, though ProcessGroupGloo.hpp includes them. That
// header uses these types only through pointers, and in inline code that we never call, so
// declarations are enough. cmake/LibTorch.cmake puts this file under each name that it asks for.

#ifndef ENDPROMPT_GLOO_DECLARATIONS
#define ENDPROMPT_GLOO_DECLARATIONS

#include <chrono>
#include <string>
#include <vector>

namespace gloo {

class Context {
 public:
  void setTimeout(std::chrono::milliseconds timeout);
};

namespace transport {
class Device;
class UnboundBuffer {};
}  // namespace transport

namespace rendezvous {
class Store {
 public:
  virtual ~Store();
  virtual void set(const std::string& key, const std::vector<char>& value) = 0;
  virtual std::vector<char> get(const std::string& key) = 0;
  virtual void wait(const std::vector<std::string>& keys) = 0;
  virtual void wait(const std::vector<std::string>& keys, const std::chrono::milliseconds&) = 0;
};
}  // namespace rendezvous

}  // namespace gloo

#endif
