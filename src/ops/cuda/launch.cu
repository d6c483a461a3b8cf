#include <stdexcept>
#include <string>

#include <cub/block/block_reduce.cuh>

#include "ops/kernels/kernel.h"

namespace endprompt::ops::cuda {
namespace {

template <int Threads>
struct Block {
  static constexpr int kLanes = 8;  // 16 bytes of bf16.
  static constexpr int kThreads = Threads;

  __device__ static int rank() { return static_cast<int>(threadIdx.x); }

  template <typename Op>
  __device__ static float all_reduce(float value, Op op) {
    using Reduce = cub::BlockReduce<float, Threads>;
    __shared__ typename Reduce::TempStorage scratch;
    __shared__ float result;
    value = Reduce(scratch).Reduce(value, op);
    if (threadIdx.x == 0) result = value;
    __syncthreads();
    value = result;
    __syncthreads();  // The next reduction reuses both.
    return value;
  }
};

/// Asking for 16 warps an SM allows 128 registers. Left alone, ptxas spills to fit more warps.
template <int Threads, typename K>
__global__ void __launch_bounds__(Threads, 512 / Threads) run_rows(const K kernel) {
  kernel(int64_t{blockIdx.x}, Team<Block<Threads>>());
}

template <typename K>
void run(const K& kernel, Grid grid, cudaStream_t stream) {
  const auto blocks = static_cast<unsigned>(grid.rows);
  if (grid.width <= 512) {  // One attention head, which would leave a larger block idle.
    run_rows<32><<<blocks, 32, 0, stream>>>(kernel);
  } else {
    run_rows<256><<<blocks, 256, 0, stream>>>(kernel);
  }
}

}  // namespace

void launch(const Kernel& kernel, Grid grid, cudaStream_t stream) {
  if (grid.rows == 0) return;
  std::visit([&](const auto& chosen) { run(chosen, grid, stream); }, kernel);
  if (const cudaError_t error = cudaGetLastError(); error != cudaSuccess) {
    throw std::runtime_error(std::string("CUDA kernel launch: ") + cudaGetErrorString(error));
  }
}

}  // namespace endprompt::ops::cuda
