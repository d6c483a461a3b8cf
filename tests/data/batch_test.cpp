#include "endprompt/data/batch.h"

#include <gmock/gmock.h>

#include "endprompt/data/coverage.h"

namespace endprompt {
namespace {

using testing::_;
using testing::ElementsAre;

TEST(Collate, ShiftsTargetsAndNeverPredictsAcrossSamples) {
  const std::vector<Sample> samples{{{1, 2, 3}, {0, 1, 9}, {0, 1, 0.5}},
                                    {{4, 5}, {0, 9}, {0, 0.5}}};
  const Batch batch = collate(samples, {3}, total_weight(samples));
  EXPECT_THAT(batch.positions, ElementsAre(0, 1, 9, 0, 9, _));
  EXPECT_THAT(batch.targets, ElementsAre(2, 3, _, 5, _, _));
  EXPECT_THAT(batch.weights, ElementsAre(0.5, 0.25, 0, 0.25, 0, 0));
  EXPECT_THAT(batch.attention_bounds, testing::IsEmpty());
}

TEST(Collate, CutsAttentionAtExamplesAndAtShiftedGroups) {
  const Sample plain{Tokens(8), std::vector<int64_t>(8), std::vector<double>(8)};
  Sample packed = plain;
  packed.boundaries = {3};
  const std::vector samples{plain, packed};
  EXPECT_THAT(collate(samples, {8}, 1).attention_bounds, ElementsAre(ElementsAre(0, 8, 11, 16)));
  EXPECT_THAT(
      collate(samples, {8, 2}, 1).attention_bounds,
      ElementsAre(ElementsAre(0, 4, 8, 11, 12, 16), ElementsAre(0, 2, 6, 8, 10, 11, 14, 16)));
}

TEST(Coverage, EqualsASumOverAllPairs) {
  Random draw(Purpose::kPlan, {});
  constexpr int64_t kLength = 24;
  constexpr int64_t kWindow = 100;
  Coverage coverage(kWindow, {kLength});
  std::vector<double> expected(kWindow);
  for (int count = 0; count < 4; ++count) {
    Sample sample{Tokens(kLength), {0}, {0}};
    while (std::ssize(sample.position_ids) < kLength) {
      sample.position_ids.push_back(sample.position_ids.back() + 1 + draw.below(2) * draw.below(4));
      sample.loss_weights.push_back(0.5 * double(draw.below(3)));
    }
    coverage.add(sample);
    for (int64_t query = 0; query + 1 < kLength; ++query) {
      for (int64_t key = 0; key <= query; ++key)
        expected[sample.position_ids[query] - sample.position_ids[key]] +=
            sample.loss_weights[query + 1] / 4;
    }
  }
  EXPECT_EQ(coverage.by_distance(), expected);
}

TEST(Coverage, FindsThePapersGap) {
  constexpr int64_t kA = 20;
  constexpr int64_t kB = 4;
  constexpr int64_t kWindow = 200;
  const PlanSettings settings{Method::kEndPrompt, kA + kB, kWindow, {}, {Tokens(kB)}, 0.1};
  Coverage coverage(kWindow, {kA + kB});
  coverage.add(plan_sample(settings, Tokens(kA + kB), Random(Purpose::kPlan, {})));
  EXPECT_EQ(coverage.widest_gap(), (Range{kA, kWindow - kA - kB + 1}));
}

}  // namespace
}  // namespace endprompt
