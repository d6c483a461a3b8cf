#pragma once

#include <cstdint>
#include <functional>

namespace endprompt {

/// Calls `task(0)` to `task(count - 1)` on all cores, handing out one index at a time. If tasks
/// throw, the exception of the lowest index is rethrown, so the error does not depend on timing.
void parallel_tasks(int64_t count, const std::function<void(int64_t)>& task);

}  // namespace endprompt
