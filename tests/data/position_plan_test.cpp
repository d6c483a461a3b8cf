#include "endprompt/data/position_plan.h"

#include <algorithm>
#include <numeric>

#include <gmock/gmock.h>

#include "endprompt/data/dataset.h"

namespace endprompt {
namespace {

using testing::ElementsAre;

TEST(EndPromptPlan, HoldsForAnyLengths) {
  Random draw(Purpose::kPlan, {1});
  for (int64_t trial = 0; trial < 2000; ++trial) {
    const int64_t b = 2 + draw.below(12);
    const int64_t a = 2 + draw.below(50);
    const int64_t target = a + b + draw.below(3) * draw.below(1 << 20);
    const auto bos = draw.below(2) == 0 ? std::optional<TokenId>(1) : std::nullopt;
    const PlanSettings settings{Method::kEndPrompt, a + b, target, bos, {Tokens(b, 7)}, 0.3};
    Tokens window(a + b);
    std::iota(window.begin(), window.end(), 1 + draw.below(2) * 99);  // It may begin with the BOS.
    const Sample sample = plan_sample(settings, window, Random(Purpose::kPlan, {trial}));

    ASSERT_EQ(std::ssize(sample.input_ids), a + b);
    const int64_t shift = bos && window.front() != bos ? 1 : 0;
    for (int64_t i = 0; i < a + b; ++i) {
      ASSERT_EQ(sample.input_ids[i], i >= a ? 7 : i < shift ? 1 : window[i - shift]);
      ASSERT_EQ(sample.position_ids[i], i < a ? i : target - b + (i - a));
      ASSERT_EQ(sample.loss_weights[i], i == 0 ? 0 : i < a ? 1 : 0.3);
    }
  }
}

TEST(EndPromptPlan, DrawsEachPromptAlike) {
  const PlanSettings settings{Method::kEndPrompt, 8, 64, {}, {{10, 10}, {11, 11, 11}, {12, 12}}, 1};
  std::vector<int> counts(3);
  for (int64_t index = 0; index < 3000; ++index) {
    ++counts.at(
        plan_sample(settings, Tokens(8), Random(Purpose::kPlan, {0, index})).input_ids.back() - 10);
  }
  for (const int count : counts) EXPECT_NEAR(count, 1000, 105);  // Four standard deviations.
}

TEST(Collate, ShiftsTargetsAndNeverPredictsAcrossSamples) {
  const std::vector<Sample> samples{{{1, 2, 3}, {0, 1, 9}, {0, 1, 0.5}},
                                    {{4, 5, 6}, {0, 8, 9}, {0, 0.25, 0.25}}};
  const Batch batch = collate(samples, total_weight(samples));
  EXPECT_THAT(batch.positions, ElementsAre(0, 1, 9, 0, 8, 9));
  EXPECT_THAT(batch.targets, ElementsAre(2, 3, testing::_, 5, 6, testing::_));
  EXPECT_THAT(batch.weights, ElementsAre(0.5, 0.25, 0, 0.125, 0.125, 0));
}

}  // namespace
}  // namespace endprompt
