#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include <ATen/core/Tensor.h>

#include "endprompt/base/math.h"
#include "endprompt/distributed/job.h"

namespace c10d {
class Backend;
}

namespace endprompt::distributed {

/// A collective in flight. Its tensors must not be touched before `wait`.
class Pending {
 public:
  Pending() = default;
  explicit Pending(std::function<void()> finish) : finish_(std::move(finish)) {}

  /// On a GPU this orders the current stream after the collective, and does not block the host.
  void wait() {
    if (finish_) std::exchange(finish_, nullptr)();
  }

 private:
  std::function<void()> finish_;
};

/// How a flat buffer is dealt out to the ranks: in equal shards, the last ones padded.
struct Shard {
  /// Shards start on this many elements, so that kernels and NCCL can use their widest accesses.
  static constexpr int64_t kAlignment = 64;

  Shard(int64_t elements, int rank, int ranks)
      : size(round_up(ceil_div(elements, ranks), kAlignment)),
        padded_whole(size * ranks),
        offset(size * rank),
        owned{offset, std::clamp(elements, offset, offset + size)} {}

  int64_t size;
  int64_t padded_whole;
  int64_t offset;
  Range owned;  ///< The elements that are not padding. It may be empty.
};

/// Collectives over a job's ranks: NCCL on GPUs and Gloo on CPUs. For a job that is alone they do
/// nothing.
class Group {
 public:
  Group(Job& job, c10::Device device);

  Job& job() const { return job_; }
  c10::Device device() const { return device_; }
  Shard shard_of(int64_t elements) const { return {elements, job_.rank(), job_.size()}; }

  /// With overlap off, each collective is complete when its call returns.
  void set_overlap(bool overlap) { overlap_ = overlap; }

  /// Fills in the other ranks' shards of `whole`, which already holds ours.
  Pending all_gather(const at::Tensor& whole);
  /// Sets `shard` to our shard of the sum of every rank's `whole`.
  Pending reduce_scatter(const at::Tensor& shard, const at::Tensor& whole);
  void sum(const at::Tensor& values);
  /// The highest of each value over the ranks. It waits for the device.
  std::vector<int64_t> max(const std::vector<int64_t>& values);

  /// Call it when all went well. After a failure, waiting for the other ranks would hang.
  void close();

 private:
  template <typename Start>
  Pending issue(Start start);

  Job& job_;
  c10::Device device_;
  bool overlap_ = true;
  c10d::Backend* backend_ = nullptr;  // Freed by `close` only.
};

}  // namespace endprompt::distributed
