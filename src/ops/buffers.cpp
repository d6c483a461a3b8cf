#include "endprompt/ops/buffers.h"

#include <map>
#include <mutex>

#include <ATen/EmptyTensor.h>
#include <sys/mman.h>

namespace endprompt::ops {
namespace {

/// malloc reuses smaller blocks well by itself.
constexpr size_t kSmallestPooled = size_t{64} << 10;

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

  void release() {
    const std::lock_guard lock(mutex_);
    for (const auto& [bytes, address] : idle_) ::munmap(address, bytes);
    idle_.clear();
  }

 private:
  using Block = std::pair<size_t, void*>;

  Block take(size_t bytes) {
    const std::lock_guard lock(mutex_);
    // A step's micro-batches differ by one sample at most, so by a factor of 2 at most.
    if (const auto fit = idle_.lower_bound(bytes); fit != idle_.end() && fit->first <= 2 * bytes) {
      const Block block = *fit;
      idle_.erase(fit);
      return block;
    }
    void* address =
        ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address == MAP_FAILED) throw std::bad_alloc();
    ::madvise(address, bytes, MADV_HUGEPAGE);
    return {bytes, address};
  }

  std::mutex mutex_;
  std::multimap<size_t, void*> idle_;
};

}  // namespace

at::Tensor empty(at::IntArrayRef sizes, const at::TensorOptions& options) {
  const size_t bytes = c10::multiply_integers(sizes) * options.dtype().itemsize();
  if (!options.device().is_cpu() || bytes < kSmallestPooled) return at::empty(sizes, options);
  return at::detail::empty_generic(sizes, &Pool::instance(),
                                   c10::DispatchKeySet(c10::DispatchKey::CPU),
                                   options.dtype().toScalarType(), std::nullopt);
}

void release_idle_buffers() { Pool::instance().release(); }

}  // namespace endprompt::ops
