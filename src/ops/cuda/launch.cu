#include <stdexcept>
#include <string>

#include <cub/warp/warp_reduce.cuh>

#include "ops/kernels/block.h"
#include "ops/kernels/kernel.h"

namespace endprompt::ops::cuda {
namespace {

struct Gpu {
  __device__ static int thread() { return static_cast<int>(threadIdx.x); }
  __device__ static void barrier() { __syncthreads(); }

  __device__ static float* partials() {
    __shared__ float each_warp[kLargestBlock / kWarpSize];
    return each_warp;
  }

  template <typename Op>
  __device__ static float warp_reduce(float value, Op op) {
    using Reduce = cub::WarpReduce<float>;
    __shared__ Reduce::TempStorage scratch[kLargestBlock / kWarpSize];
    return Reduce(scratch[thread() / kWarpSize]).Reduce(value, op);
  }
};

/// Asking for 16 warps an SM allows 128 registers. Left alone, ptxas spills to fit more warps.
template <int Threads, typename K>
__global__ void __launch_bounds__(Threads, 512 / Threads) run_rows(const K kernel) {
  kernel(int64_t{blockIdx.x}, Team<Block<Gpu, Threads>>());
}

template <typename K>
void run(const K& kernel, Grid grid, cudaStream_t stream) {
  const auto blocks = static_cast<unsigned>(grid.rows);
  with_block_size(grid.width,
                  [&]<int Threads> { run_rows<Threads><<<blocks, Threads, 0, stream>>>(kernel); });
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
