// The start-up check, against kernels that have been broken on purpose. This file takes the place
// of src/ops/cpu/launch.cpp.

#include <algorithm>
#include <functional>
#include <set>

#include <gmock/gmock.h>

#include "endprompt/ops/self_check.h"
#include "ops/kernels/kernel.h"

namespace endprompt::ops {
namespace {

using Fault = std::function<void(Kernel&, Grid&)>;
Fault before_launch;
Fault after_launch;

/// The operators that disagree with their references.
std::vector<std::string> caught(const std::vector<Comparison>& checks) {
  std::vector<std::string> failed;
  for (const Comparison& check : checks) {
    if (!check.passed()) failed.push_back(check.op);
  }
  return failed;
}

std::vector<std::string> caught_on(const CheckShape& shape) {
  return caught(compare_with_references(c10::kCPU, Precision::kBf16, shape));
}

class PlantedFault : public testing::Test {
  void TearDown() override { before_launch = after_launch = nullptr; }
};

constexpr RunShape kRun{{1, 1500, 4, 2, 32, 128, 5000}, 344};

TEST_F(PlantedFault, NoneIsFoundWhereThereIsNone) {
  EXPECT_THAT(caught_on(kCheckShapes[1]), testing::IsEmpty());
  for (const Precision precision : {Precision::kFp32, Precision::kBf16})
    EXPECT_THAT(caught(compare_at_full_size(c10::kCPU, precision, kRun)), testing::IsEmpty());
}

TEST_F(PlantedFault, ADroppedTail) {
  before_launch = [](Kernel& kernel, Grid&) {
    if (auto* adamw = std::get_if<kernels::AdamW<Bf16, Bf16>>(&kernel))
      adamw->size -= adamw->size % 8;
  };
  EXPECT_THAT(caught_on(kCheckShapes[1]), testing::ElementsAre("accumulate + clip + adamw"));
}

TEST_F(PlantedFault, ASkippedLastRowOfAnyKernel) {
  std::set<size_t> launched;
  before_launch = [&](Kernel& kernel, Grid&) { launched.insert(kernel.index()); };
  const auto check_both = [] {
    return caught_on(kCheckShapes[1]).size() +
           caught(compare_with_references(c10::kCPU, Precision::kFp8, kCheckShapes[1])).size();
  };
  ASSERT_EQ(check_both(), 0);
  EXPECT_EQ(launched.size(), 16);
  for (const size_t index : launched) {
    before_launch = [=](Kernel& kernel, Grid& grid) {
      grid.rows -= kernel.index() == index ? 1 : 0;
    };
    EXPECT_GT(check_both(), 0) << "kernel " << index;
  }
}

TEST_F(PlantedFault, RowsPastOneWaveOfBlocks) {
  before_launch = [](Kernel& kernel, Grid& grid) {
    if (std::holds_alternative<kernels::Swiglu<Bf16>>(kernel))
      grid.rows = std::min<int64_t>(grid.rows, int64_t{132} * 8);
  };
  EXPECT_THAT(caught_on(kCheckShapes[0]), testing::IsEmpty());
  EXPECT_THAT(caught_on(kCheckShapes[2]), testing::ElementsAre("swiglu"));
  EXPECT_THAT(caught(compare_at_full_size(c10::kCPU, Precision::kBf16, kRun)),
              testing::ElementsAre("swiglu at full size"));
}

TEST_F(PlantedFault, AStalePartialSum) {
  after_launch = [](Kernel& kernel, Grid& grid) {
    if (const auto* norm = std::get_if<kernels::RmsNormBackward<Bf16>>(&kernel)) {
      float* last = norm->weight_partials + (grid.rows - 1) * grid.width;
      std::copy_n(last - grid.width, grid.width, last);
    }
  };
  EXPECT_THAT(caught_on(kCheckShapes[0]),
              testing::ElementsAre("residual + rms_norm", "rms_norm of heads"));
}

TEST_F(PlantedFault, AWrongRowOfSmallValues) {
  after_launch = [](Kernel& kernel, Grid& grid) {
    const auto* loss = std::get_if<kernels::KlDivergence<Bf16>>(&kernel);
    for (int64_t row = 0; loss != nullptr && row < grid.rows; ++row) {
      // It is left as it is on the scale of the whole tensor, where 2^-8 passes.
      if (loss->weights[row] == 0 && loss->weights[std::max<int64_t>(row, 1) - 1] == 0)
        loss->logits[row * grid.width] = 1e-3F;
    }
  };
  EXPECT_THAT(caught_on(kCheckShapes[0]), testing::ElementsAre("kl divergence"));
}

}  // namespace

void cpu::launch(const Kernel& kernel, Grid grid) {
  Kernel changed = kernel;
  if (before_launch) before_launch(changed, grid);
  std::visit(
      [&](const auto& chosen) {
        for (int64_t row = 0; row < grid.rows; ++row) chosen(row, Team<OneThread>());
      },
      changed);
  if (after_launch) after_launch(changed, grid);
}

}  // namespace endprompt::ops
