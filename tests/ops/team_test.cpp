// A CUDA block's share-out of a row, followed thread by thread on the CPU.

#include "ops/kernels/team.h"

#include <vector>

#include <gmock/gmock.h>

namespace endprompt::ops {
namespace {

struct PretendBlock {
  static constexpr int kLanes = 8;
  static constexpr int kThreads = 32;
  static inline int thread = 0;
  static int rank() { return thread; }
  static float all_reduce(float value, auto /*op*/) { return value; }
};

TEST(Team, CoversEveryColumnOnce) {
  const Team<PretendBlock> team;
  for (const int width : {1, 7, 8, 9, 255, 256, 257, 1031}) {
    std::vector<float> visits(size_t{4} * width);
    float total = 0;
    const auto visit = [&](int64_t line, auto at) {
      at.store(&visits[line * width], at.load(&visits[line * width]) + 1.0F);
    };
    for (PretendBlock::thread = 0; PretendBlock::thread < PretendBlock::kThreads;
         ++PretendBlock::thread) {
      team.each(3, width, visit);
      team.each(width, [&](auto at) { visit(3, at); });
      total += team.sum(width, [&](auto at) { return at.load(&visits[int64_t{3} * width]); });
    }
    EXPECT_THAT(visits, testing::Each(1)) << width;
    EXPECT_EQ(total, width);  // Each thread summed just the columns that it had stored.
  }
}

}  // namespace
}  // namespace endprompt::ops
