#include "endprompt/base/parallel.h"

#include <exception>

#include <omp.h>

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

AllCores::AllCores() : share_(omp_get_max_threads()) { omp_set_num_threads(omp_get_num_procs()); }

AllCores::~AllCores() { omp_set_num_threads(share_); }

}  // namespace endprompt
