// The calls that need only succeed. Any other goes to NVIDIA's own library, and fails for want of a
// device: add it here.

#include "node.h"

#define SUCCEEDS(name) \
  extern "C" int name() { return 0; }
#define LAUNCHES(name)              \
  extern "C" int name() {           \
    null_gpu::log("launch", #name); \
    return 0;                       \
  }

SUCCEEDS(cudaEventDestroy)
SUCCEEDS(cudaEventQuery)
SUCCEEDS(cudaEventRecord)
SUCCEEDS(cudaEventRecordWithFlags)
SUCCEEDS(cudaFuncSetAttribute)
SUCCEEDS(cudaGetLastError)
SUCCEEDS(cudaHostUnregister)
SUCCEEDS(cudaPeekAtLastError)
SUCCEEDS(cudaStreamQuery)
SUCCEEDS(cudaStreamWaitEvent)
SUCCEEDS(cudaThreadExchangeStreamCaptureMode)

SUCCEEDS(cuDeviceGet)
SUCCEEDS(cuLogsRegisterCallback)
SUCCEEDS(cuLogsUnregisterCallback)
SUCCEEDS(cuMemAddressFree)
SUCCEEDS(cuMemMap)
SUCCEEDS(cuMemSetAccess)
SUCCEEDS(cuMemUnmap)

SUCCEEDS(nvmlDeviceGetComputeRunningProcesses)
SUCCEEDS(nvmlDeviceGetGpuFabricInfoV)
SUCCEEDS(nvmlDeviceGetHandleByPciBusId_v2)
SUCCEEDS(nvmlDeviceGetNvLinkRemoteDeviceType)
SUCCEEDS(nvmlDeviceGetNvLinkRemotePciInfo_v2)
SUCCEEDS(nvmlInit_v2)
SUCCEEDS(nvmlSystemGetCudaDriverVersion_v2)

SUCCEEDS(cublasGetMathMode)
SUCCEEDS(cublasLtCreate)
SUCCEEDS(cublasSetMathMode)
SUCCEEDS(cublasSetStream_v2)
SUCCEEDS(cublasSetWorkspace_v2)

SUCCEEDS(cudnnBackendDestroyDescriptor)
SUCCEEDS(cudnnBackendFinalize)
SUCCEEDS(cudnnBackendSetAttribute)
SUCCEEDS(cudnnSetStream)
SUCCEEDS(cudnnGetStream)

SUCCEEDS(ncclCommAbort)
SUCCEEDS(ncclCommDeregister)
SUCCEEDS(ncclCommDestroy)
SUCCEEDS(ncclCommFinalize)
SUCCEEDS(ncclCommRegister)
SUCCEEDS(ncclGetUniqueId)
SUCCEEDS(ncclGroupEnd)
SUCCEEDS(ncclGroupStart)

LAUNCHES(cudaMemsetAsync)
LAUNCHES(cublasDgemm_v2)
LAUNCHES(cublasDgemmStridedBatched)
LAUNCHES(cublasGemmEx)
LAUNCHES(cublasGemmStridedBatchedEx)
LAUNCHES(cublasLtMatmul)
LAUNCHES(cublasSgemm_v2)
LAUNCHES(cublasSgemmStridedBatched)
