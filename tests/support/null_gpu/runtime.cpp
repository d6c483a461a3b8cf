// CUDA's runtime: devices, memory, copies and launches.

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "node.h"

namespace {

using namespace null_gpu;

constexpr int kMultiprocessors = 132;

/// Never destroyed, as LibTorch calls in from its own static constructors and destructors.
struct Tables {
  std::mutex mutex;
  std::map<const void*, size_t> device_blocks;
  std::map<const char*, size_t> pinned_blocks;
  std::map<const void*, const char*> kernel_names;
};

Tables& tables() {
  static Tables& all = *new Tables;
  return all;
}

thread_local int current_device = 0;
constinit thread_local std::pair<uint3, uint3> next_launch;

int shared_memory_bytes() { return compute_capability() >= 90 ? 232'448 : 166'912; }

bool pinned(const void* pointer) {
  const auto* byte = static_cast<const char*>(pointer);
  const std::lock_guard lock(tables().mutex);
  const auto after = tables().pinned_blocks.upper_bound(byte);
  if (after == tables().pinned_blocks.begin()) return false;
  const auto& [start, bytes] = *std::prev(after);
  return byte < start + bytes;
}

cudaError_t launch(const void* kernel, dim3 grid, dim3 block) {
  require(grid.x > 0 && grid.y > 0 && grid.z > 0 && grid.y <= 65535 && grid.z <= 65535,
          "a valid grid");
  require(block.x * block.y * block.z - 1 < 1024, "a valid block");
  const std::lock_guard lock(tables().mutex);
  const auto name = tables().kernel_names.find(kernel);
  log("launch", name != tables().kernel_names.end() ? name->second : "unknown");
  return cudaSuccess;
}

template <typename Handle>
cudaError_t create(Handle* handle) {
  *handle = static_cast<Handle>(std::malloc(1));
  return cudaSuccess;
}

template <typename T>
cudaError_t answer(T* place, T value) {
  *place = value;
  return cudaSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the declarations are NVIDIA's.
extern "C" {

cudaError_t cudaDriverGetVersion(int* version) { return answer(version, 13000); }
cudaError_t cudaGetDeviceCount(int* count) { return answer(count, setting("NULL_GPU_COUNT", 1)); }
cudaError_t cudaGetDevice(int* device) { return answer(device, current_device); }

cudaError_t cudaSetDevice(int device) {
  if (device >= setting("NULL_GPU_COUNT", 1)) return cudaErrorInvalidDevice;
  return answer(&current_device, device);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* device, int index) {
  *device = {.name = "null GPU",
             .totalGlobalMem = kMemoryBytes,
             .sharedMemPerBlock = 48 << 10,
             .regsPerBlock = 65536,
             .warpSize = 32,
             .maxThreadsPerBlock = 1024,
             .maxThreadsDim = {1024, 1024, 64},
             .maxGridSize = {INT32_MAX, 65535, 65535},
             .major = compute_capability() / 10,
             .minor = compute_capability() % 10,
             .multiProcessorCount = kMultiprocessors};
  // A scheduler that shows each task one GPU names it in this variable.
  const char* first_visible = std::getenv("CUDA_VISIBLE_DEVICES");
  device->uuid.bytes[15] =
      static_cast<char>(index + (first_visible != nullptr ? std::stoi(first_visible) : 0));
  device->maxThreadsPerMultiProcessor = 2048;
  device->maxBlocksPerMultiProcessor = 32;
  device->regsPerMultiprocessor = 65536;
  device->sharedMemPerBlockOptin = device->sharedMemPerMultiprocessor = shared_memory_bytes();
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  const std::map<cudaDeviceAttr, int> known{
      {cudaDevAttrComputeCapabilityMajor, compute_capability() / 10},
      {cudaDevAttrComputeCapabilityMinor, compute_capability() % 10},
      {cudaDevAttrMaxGridDimX, INT32_MAX},
      {cudaDevAttrMaxSharedMemoryPerBlock, 48 << 10},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, shared_memory_bytes()},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, shared_memory_bytes()},
      {cudaDevAttrMultiProcessorCount, kMultiprocessors},
      {cudaDevAttrWarpSize, 32}};
  return answer(value, known.contains(attribute) ? known.at(attribute) : 0);
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* result) {
  *function = ::dlsym(RTLD_DEFAULT, name);
  if (*function == nullptr)
    *function =
        reinterpret_cast<void*>(+[] { require(false, "a driver call that driver.cpp has"); });
  return result != nullptr ? answer(result, cudaDriverEntryPointSuccess) : cudaSuccess;
}

// Streams and events

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  return answer(greatest, -5);
}
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) {
  return create(stream);
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return create(event); }
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  return answer(status, cudaStreamCaptureStatusNone);
}
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long*, cudaGraph_t*, const cudaGraphNode_t**,
                                     const cudaGraphEdgeData**, size_t*) {
  return cudaStreamIsCapturing(stream, status);
}
cudaError_t cudaDeviceSynchronize() {
  wait();
  return cudaSuccess;
}
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaDeviceSynchronize(); }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaDeviceSynchronize(); }

// Memory

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = free_memory();
  return answer(total, kMemoryBytes);
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  if (!claim_memory(bytes)) return cudaErrorMemoryAllocation;
  const std::lock_guard lock(tables().mutex);
  tables().device_blocks[*pointer = reserve_addresses(bytes)] = bytes;
  return cudaSuccess;
}

cudaError_t cudaFree(void* pointer) {
  const std::lock_guard lock(tables().mutex);
  if (const auto block = tables().device_blocks.extract(pointer)) release_memory(block.mapped());
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned /*flags*/) {
  log("pin", std::to_string(bytes));
  const std::lock_guard lock(tables().mutex);
  tables().pinned_blocks[static_cast<char*>(*pointer = std::calloc(bytes, 1))] = bytes;
  return cudaSuccess;
}

cudaError_t cudaHostRegister(void* pointer, size_t bytes, unsigned /*flags*/) {
  log("register", std::to_string(bytes));
  const std::lock_guard lock(tables().mutex);
  tables().pinned_blocks[static_cast<char*>(pointer)] = bytes;
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return answer(attributes, {.type = on_device(pointer) ? cudaMemoryTypeDevice
                                     : pinned(pointer)  ? cudaMemoryTypeHost
                                                        : cudaMemoryTypeUnregistered,
                             .device = current_device});
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t) {
  require(on_device(to) || on_device(from), "a copy to or from the device");
  if (!on_device(to)) std::memset(to, 0, bytes);
  const void* host = on_device(to) ? from : to;
  // A copy with pageable memory blocks the host, as a wait does.
  log(on_device(host) || pinned(host) ? "copy" : "pageable_copy", std::to_string(bytes));
  return cudaSuccess;
}

// Kernels

void __cudaRegisterFunction(void** /*module*/, const char* stub, char* /*function*/,
                            const char* name) {
  const std::lock_guard lock(tables().mutex);
  tables().kernel_names[stub] = name;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*kernel*/) {
  return answer(attributes, {.maxThreadsPerBlock = 1024,
                             .ptxVersion = compute_capability(),
                             .binaryVersion = compute_capability()});
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int,
                                                                   size_t, unsigned) {
  return answer(blocks, 2);
}

// What nvcc makes of kernel<<<grid, block>>>(...).
cudaError_t __cudaGetKernel(const void** kernel, const void* stub) { return answer(kernel, stub); }
cudaError_t __cudaPushCallConfiguration(dim3 grid, dim3 block) {
  return answer(&next_launch, {grid, block});
}
cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block) {
  *grid = next_launch.first;
  return answer(block, dim3(next_launch.second));
}
cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block) {
  return launch(kernel, grid, block);
}
cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void**, size_t,
                             cudaStream_t) {
  return launch(kernel, grid, block);
}
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel, void**) {
  return launch(kernel, config->gridDim, config->blockDim);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
