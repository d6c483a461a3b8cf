// cuBLASLt can add an fp8 product to its output as it writes it. LibTorch 2.11 cannot ask for that,
// and a separate addition would move the whole fp32 gradient three more times.

#include "ops/cuda/scaled_product.h"

#include <format>
#include <memory>
#include <stdexcept>
#include <type_traits>

#include <cublasLt.h>

namespace endprompt::ops::cuda {
namespace {

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw std::runtime_error(std::format("cuBLASLt: {}", cublasLtGetStatusString(status)));
}

template <typename Opaque, typename... Parameters>
auto owned(cublasStatus_t (*create)(Opaque**, Parameters...), cublasStatus_t (*destroy)(Opaque*),
           std::type_identity_t<Parameters>... arguments) {
  Opaque* object = nullptr;
  check(create(&object, arguments...));
  return std::unique_ptr<Opaque, decltype(destroy)>(object, destroy);
}

auto column_major(cudaDataType type, int64_t rows, int64_t columns) {
  return owned(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy, type, rows, columns, rows);
}

}  // namespace

// Column by column, total^T += input gradient^T.
void endprompt_add_scaled_product(const ScaledProduct& product, CUstream_st* stream) {
  static auto* const handle = owned(cublasLtCreate, cublasLtDestroy).release();
  const auto operation =
      owned(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  const auto set = [&]<typename T>(cublasLtMatmulDescAttributes_t attribute, T value) {
    check(cublasLtMatmulDescSetAttribute(operation.get(), attribute,
                                         static_cast<const void*>(&value), sizeof(T)));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, product.input_scale);
  set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, product.gradient_scale);
  const auto input = column_major(CUDA_R_8F_E4M3, product.depth, product.columns);
  const auto gradient = column_major(CUDA_R_8F_E5M2, product.depth, product.rows);
  const auto total = column_major(CUDA_R_32F, product.columns, product.rows);
  const float one = 1;
  check(cublasLtMatmul(handle, operation.get(), &one, product.input, input.get(), product.gradient,
                       gradient.get(), &one, product.total, total.get(), product.total, total.get(),
                       /*algo=*/nullptr, product.workspace, ScaledProduct::kWorkspaceBytes,
                       stream));
}

}  // namespace endprompt::ops::cuda
