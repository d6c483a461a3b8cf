#include "endprompt/ops/profile.h"

#include <chrono>

#include "ops/cuda/runtime.h"

namespace endprompt::ops {
namespace {

thread_local Profile* current = nullptr;

}  // namespace

Profile::Profile(c10::Device device) : device_(device), start_(now()) { current = this; }

Profile::~Profile() { current = nullptr; }

double Profile::now() const {
  if constexpr (cuda::kCompiled) {
    if (device_.is_cuda()) cuda::synchronize();
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::map<std::string, Profile::Entry> Profile::entries() const {
  std::map<std::string, Entry> all = entries_;
  Entry& other = all["other"] = {0, now() - start_};
  for (const auto& [name, entry] : entries_) other.seconds -= entry.seconds;
  return all;
}

Profile::Span::Span(const char* name)
    : name_(name), start_(current != nullptr ? current->now() : 0) {}

Profile::Span::~Span() {
  if (current == nullptr) return;
  Entry& entry = current->entries_[name_];
  ++entry.calls;
  entry.seconds += current->now() - start_;
}

}  // namespace endprompt::ops
