// Runs every kernel on real threads in CUDA's block shapes, for a sanitizer to watch. This file
// takes the place of src/ops/cpu/launch.cpp. An argument of 0 or 1 removes that barrier from each
// reduction.

#include <array>
#include <barrier>
#include <deque>
#include <functional>
#include <iostream>
#include <set>
#include <thread>
#include <vector>

#include "endprompt/ops/self_check.h"
#include "ops/kernels/block.h"
#include "ops/kernels/kernel.h"

namespace endprompt::ops {
namespace {

/// A CUDA block, with a thread for each of its own.
struct Threads {
  static int thread() { return own; }
  static float* partials() { return shared.data(); }

  static void barrier() {
    if (barriers++ % 2 != removed_barrier) block->arrive_and_wait();
  }

  static float warp_reduce(float value, auto op) {
    std::barrier<>& warp = (*warps)[own / kWarpSize];
    lanes.at(own) = value;
    warp.arrive_and_wait();
    for (int lane = 1; own % kWarpSize == 0 && lane < kWarpSize; ++lane)
      value = op(value, lanes.at(own + lane));
    warp.arrive_and_wait();
    return own % kWarpSize == 0 ? value : NAN;
  }

  static inline thread_local int own = 0;
  static inline thread_local int barriers = 0;
  static inline int removed_barrier = -1;  // The first or the second of each reduction.
  static inline std::barrier<>* block = nullptr;
  static inline std::deque<std::barrier<>>* warps = nullptr;
  static inline std::array<float, kLargestBlock> lanes;
  static inline std::array<float, kLargestBlock / kWarpSize> shared;
};

std::set<size_t> kernels_run;

/// Starts a block's threads anew for each launch, so that only the kernel's own barriers order
/// them.
void on_threads(int count, int64_t rows, const std::function<void(int64_t)>& run_row) {
  std::barrier<> block(count);
  std::deque<std::barrier<>> warps;
  for (int warp = 0; warp < count / kWarpSize; ++warp) warps.emplace_back(kWarpSize);
  Threads::block = &block;
  Threads::warps = &warps;
  std::vector<std::jthread> threads(count);
  for (int thread = 0; thread < count; ++thread) {
    threads[thread] = std::jthread([&, thread] {
      Threads::own = thread;
      for (int64_t row = 0; row < rows; ++row) run_row(row);
    });
  }
}

}  // namespace

void cpu::launch(const Kernel& kernel, Grid grid) {
  kernels_run.insert(kernel.index());
  with_block_size(grid.width, [&]<int Count> {
    on_threads(Count, grid.rows, [&](int64_t row) {
      std::visit([&](const auto& chosen) { chosen(row, Team<Block<Threads, Count>>()); }, kernel);
    });
  });
}

}  // namespace endprompt::ops

int main(int argc, char** argv) try {
  using namespace endprompt;
  using namespace endprompt::ops;
  if (argc > 1) Threads::removed_barrier = std::stoi(argv[1]);
  int failures = 0;
  for (const Precision precision : {Precision::kFp32, Precision::kBf16, Precision::kFp8}) {
    // The width has a tail and takes the large block. A head takes the small one.
    for (const Comparison& check :
         compare_with_references(c10::kCPU, precision, {1, 3, 2, 1, 20, 523, 601})) {
      if (check.passed()) continue;
      std::cerr << check.op << " differs from its reference by " << check.error << '\n';
      ++failures;
    }
  }
  std::cout << kernels_run.size() << " of " << std::variant_size_v<Kernel> << " kernels ran\n";
  return failures;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
