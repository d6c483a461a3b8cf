#pragma once

#include <cstddef>
#include <cstdint>

struct CUstream_st;

namespace endprompt::ops::cuda {

/// total [rows, columns] += gradient [rows, depth] input [columns, depth]^T, all row-major on the
/// device. The gradient is e5m2 and the input e4m3, each times its scale.
struct ScaledProduct {
  static constexpr size_t kWorkspaceBytes = size_t{4} << 20;

  float* total;
  const void* gradient;
  const float* gradient_scale;
  const void* input;
  const float* input_scale;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  void* workspace;
};

/// It is in libendprompt_cublas.so, so that a run without fp8 need not link cuBLASLt.
extern "C" void endprompt_add_scaled_product(const ScaledProduct& product, CUstream_st* stream);

}  // namespace endprompt::ops::cuda
