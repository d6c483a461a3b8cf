// The calls of cuBLAS, cuDNN and NCCL that must answer something, or are worth logging.

#include <cstdlib>
#include <format>

#include <cudnn.h>
#include <nccl.h>
#include <unistd.h>

#include "node.h"

struct ncclComm {
  int ranks;
  int rank;
};

namespace {

using namespace null_gpu;

/// Each rank must log the same ones in the same order, or real GPUs would hang.
ncclResult_t collective(const char* name, const void* input, const void* output, size_t count,
                        ncclDataType_t type) {
  require(on_device(input) && on_device(output), "a collective on device memory");
  log("collective", std::format("{} {} {}", name, count, static_cast<int>(type)));
  return ncclSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the declarations are NVIDIA's.
extern "C" {

int cublasCreate_v2(void** handle) {
  *handle = std::malloc(1);
  return 0;
}

int cublasLtMatmulAlgoGetHeuristic(void*, void*, void*, void*, void*, void*, void*, int, void*,
                                   int* algorithms) {
  *algorithms = 1;
  return 0;
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = static_cast<cudnnHandle_t>(std::malloc(1));
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t,
                                           cudnnBackendDescriptor_t* descriptor) {
  static char any;
  *descriptor = &any;
  return CUDNN_STATUS_SUCCESS;
}

/// There is one engine for any graph. It has no notes and needs no memory.
cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t, cudnnBackendAttributeName_t,
                                       cudnnBackendAttributeType_t type, int64_t wanted,
                                       int64_t* count, void* values) {
  if (count != nullptr) *count = type == CUDNN_TYPE_BACKEND_DESCRIPTOR || type == CUDNN_TYPE_INT64;
  if (type == CUDNN_TYPE_INT64 && wanted > 0) *static_cast<int64_t*>(values) = 0;
  if (type == CUDNN_TYPE_INT32 && wanted > 0) *static_cast<int32_t*>(values) = 0;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t, cudnnBackendDescriptor_t,
                                  cudnnBackendDescriptor_t) {
  log("launch", "cudnn");
  return CUDNN_STATUS_SUCCESS;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* group, int ranks, ncclUniqueId, int rank,
                                    ncclConfig_t*) {
  if (std::getenv("NCCL_P2P_DISABLE") != nullptr) log("nccl", "without P2P");
  *group = new ncclComm{ranks, rank};
  return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t group, int* ranks) {
  *ranks = group->ranks;
  return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t group, int* rank) {
  *rank = group->rank;
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t* error) {
  const char* file = std::getenv("NULL_GPU_BROKEN_LINK");
  *error = file != nullptr && ::access(file, F_OK) == 0 ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclAllGather(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclComm_t, cudaStream_t) {
  return collective("all_gather", input, output, count, type);
}

ncclResult_t ncclReduceScatter(const void* input, void* output, size_t count, ncclDataType_t type,
                               ncclRedOp_t, ncclComm_t, cudaStream_t) {
  return collective("reduce_scatter", input, output, count, type);
}

ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclRedOp_t, ncclComm_t, cudaStream_t) {
  return collective("all_reduce", input, output, count, type);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
