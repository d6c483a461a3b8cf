// From tensors to a kernel's arguments, and on to a device.

#pragma once

#include "endprompt/ops/fused.h"
#include "endprompt/ops/profile.h"
#include "ops/cuda/runtime.h"
#include "ops/kernels/kernel.h"

namespace endprompt::ops {

/// Launches `make(T{})`, where T is the element type of `x`, on the device of `x`.
template <typename Make>
void launch(const char* name, const Tensor& x, Grid grid, Make make) {
  const Profile::Span span(name);
  const Kernel kernel =
      x.scalar_type() == at::kFloat ? Kernel(make(float{})) : Kernel(make(Bf16{}));
  if constexpr (cuda::kCompiled) {
    if (x.is_cuda()) return cuda::launch(kernel, grid, cuda::current_stream());
  }
  TORCH_CHECK(x.is_cpu());
  cpu::launch(kernel, grid);
}

/// The elements of a contiguous tensor that must hold `count` of them, or null if it is undefined.
template <typename T>
T* elements(const Tensor& x, int64_t count) {
  if (!x.defined()) return nullptr;
  TORCH_CHECK(x.is_contiguous() && x.numel() == count, "expected ", count,
              " contiguous elements, found sizes ", x.sizes(), " and strides ", x.strides());
  return x.data_ptr<T>();
}

template <typename T>
Rows<T> rows_of(const Tensor& x) {
  const int64_t width = x.size(-1);
  const int64_t run = x.dim() == 3 ? x.size(1) : 1;
  TORCH_CHECK((x.dim() == 2 || x.dim() == 3) && x[0].is_contiguous(), "expected rows, found sizes ",
              x.sizes(), " and strides ", x.strides());
  return {x.data_ptr<T>(), width, run, x.stride(0)};
}

}  // namespace endprompt::ops
