#include "endprompt/base/parallel.h"

#include <exception>

namespace endprompt {

void parallel_tasks(int64_t count, const std::function<void(int64_t)>& task) {
  std::exception_ptr first_error;
  int64_t first_failed = count;
#pragma omp parallel for schedule(dynamic) if (count > 1)
  for (int64_t index = 0; index < count; ++index) {
    try {
      task(index);
    } catch (...) {
#pragma omp critical
      if (index < first_failed) {
        first_failed = index;
        first_error = std::current_exception();
      }
    }
  }
  if (first_error) std::rethrow_exception(first_error);
}

}  // namespace endprompt
