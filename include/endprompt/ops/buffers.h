#pragma once

#include <algorithm>
#include <vector>

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>

namespace endprompt::ops {

/// An uninitialised tensor whose memory is reused from step to step. On a GPU that is LibTorch's
/// caching allocator. On the CPU it is a pool of our own, because malloc hands large blocks back to
/// the kernel, and every step would fault them in again.
at::Tensor empty(at::IntArrayRef sizes, const at::TensorOptions& options);

inline at::Tensor zeros(at::IntArrayRef sizes, const at::TensorOptions& options) {
  return ops::empty(sizes, options).zero_();
}

/// Zeros in host memory that our kernels on the device of `options` read and write where they lie.
/// To LibTorch it is a CPU tensor, so the host must wait for those kernels before it looks.
at::Tensor host_zeros(int64_t size, const at::TensorOptions& options);

/// `x` in `dtype`: itself if it already is, and otherwise a contiguous copy.
inline at::Tensor convert(const at::Tensor& x, c10::ScalarType dtype) {
  return x.scalar_type() == dtype ? x : ops::empty(x.sizes(), x.options().dtype(dtype)).copy_(x);
}

/// Copies host `values` into `target`. For a GPU they are rounded into pinned memory, so that the
/// host need not wait, and the fewest bytes cross the bus.
inline void send(const at::Tensor& values, const at::Tensor& target) {
  const auto staging = target.options().device(at::kCPU).pinned_memory(true);
  target.copy_(target.is_cuda() ? at::empty(values.sizes(), staging).copy_(values) : values,
               /*non_blocking=*/true);
}

/// Copies to the device, through pinned memory on a GPU so that the host need not wait.
template <typename T>
at::Tensor upload(const std::vector<T>& values, c10::Device device) {
  const auto options = at::TensorOptions(c10::CppTypeToScalarType<T>::value);
  const at::Tensor host = at::empty({std::ssize(values)}, options.pinned_memory(device.is_cuda()));
  std::ranges::copy(values, host.data_ptr<T>());
  return host.to(options.device(device), /*non_blocking=*/true);
}

template <typename T>
std::vector<T> download(const at::Tensor& tensor) {
  const at::Tensor host = tensor.cpu().contiguous();
  return {host.data_ptr<T>(), host.data_ptr<T>() + host.numel()};
}

}  // namespace endprompt::ops
