#pragma once

#include <cstdint>
#include <functional>

namespace endprompt {

/// Calls `task(0)` to `task(count - 1)` on all cores, handing out one index at a time. If tasks
/// throw, the exception of the lowest index is rethrown, so the error does not depend on timing.
void parallel_tasks(int64_t count, const std::function<void(int64_t)>& task);

/// While it lives, this thread's parallel work uses every core, not only its share as one of
/// several ranks. It is for work that the other ranks wait for.
class AllCores {
 public:
  AllCores();
  AllCores(const AllCores&) = delete;
  AllCores& operator=(const AllCores&) = delete;
  ~AllCores();

 private:
  int share_;
};

}  // namespace endprompt
