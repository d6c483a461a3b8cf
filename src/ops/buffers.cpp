#include "endprompt/ops/buffers.h"

#include <algorithm>
#include <map>
#include <mutex>

#include <ATen/EmptyTensor.h>
#include <ATen/ops/from_blob.h>
#include <sys/mman.h>

#include "ops/cuda/runtime.h"

namespace endprompt::ops {
namespace {

/// malloc reuses smaller blocks well by itself.
constexpr size_t kSmallestPooled = size_t{64} << 10;
constexpr size_t kSlack = size_t{32} << 20;

void* map_zeros(size_t bytes) {
  void* address =
      ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) throw std::bad_alloc();
  ::madvise(address, bytes, MADV_HUGEPAGE);
  return address;
}

class Pool final : public c10::Allocator {
 public:
  /// Never destroyed, as a tensor may outlive any static object.
  static Pool& instance() {
    static Pool& pool = *new Pool;
    return pool;
  }

  c10::DataPtr allocate(size_t bytes) override {
    auto* block = new Block(take(bytes));
    const auto give_back = [](void* context) {
      const std::unique_ptr<Block> returned(static_cast<Block*>(context));
      const std::lock_guard lock(instance().mutex_);
      instance().idle_.insert(*returned);
    };
    return {block->second, block, give_back, at::kCPU};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  using Block = std::pair<size_t, void*>;

  Block take(size_t bytes) {
    const std::lock_guard lock(mutex_);
    if (const auto fit = idle_.lower_bound(bytes);
        fit != idle_.end() && fit->first <= bytes + bytes / 8) {
      const Block block = *fit;
      idle_.erase(fit);
      return block;
    }
    // The pool never holds much more than was once in use together, so the planner's estimate is
    // also the resident size, and prompts of ever new lengths do not pile up.
    size_t idle = 0;
    for (const auto& [size, address] : idle_) idle += size;
    most_in_use_ = std::max(most_in_use_, mapped_ - idle + bytes);
    while (mapped_ + bytes > most_in_use_ + kSlack) {
      const auto largest = idle_.extract(std::prev(idle_.end()));
      ::munmap(largest.mapped(), largest.key());
      mapped_ -= largest.key();
    }
    void* address = map_zeros(bytes);
    mapped_ += bytes;
    return {bytes, address};
  }

  std::mutex mutex_;
  std::multimap<size_t, void*> idle_;
  size_t mapped_ = 0;
  size_t most_in_use_ = 0;
};

}  // namespace

at::Tensor empty(at::IntArrayRef sizes, const at::TensorOptions& options) {
  const size_t bytes = c10::multiply_integers(sizes) * options.dtype().itemsize();
  if (!options.device().is_cpu() || bytes < kSmallestPooled) return at::empty(sizes, options);
  return at::detail::empty_generic(sizes, &Pool::instance(),
                                   c10::DispatchKeySet(c10::DispatchKey::CPU),
                                   options.dtype().toScalarType(), std::nullopt);
}

// LibTorch's pinned allocator rounds up to a power of two, and takes several times as long.
at::Tensor host_zeros(int64_t size, const at::TensorOptions& options) {
  if constexpr (cuda::kCompiled) {
    if (options.device().is_cuda() && size > 0) {
      const size_t bytes = size * options.dtype().itemsize();
      void* address = map_zeros(bytes);
      cuda::pin(address, bytes);
      const auto release = [bytes](void* pinned) {
        cuda::unpin(pinned);
        ::munmap(pinned, bytes);
      };
      return at::from_blob(address, {size}, release, options.device(at::kCPU));
    }
  }
  return zeros({size}, options);
}

}  // namespace endprompt::ops
