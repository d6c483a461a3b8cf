#include "endprompt/data/position_plan.h"

#include <algorithm>
#include <numeric>
#include <set>

#include <gmock/gmock.h>

#include "endprompt/base/math.h"
#include "endprompt/data/stream.h"

namespace endprompt {
namespace {

using testing::ElementsAre;

constexpr TokenId kBos = 1;
constexpr TokenId kEos = 2;
constexpr TokenId kPrompt = 7;
constexpr TokenId kText = 100;

/// Random sizes, and a window that counts up from `kText`, so that a token tells where it came
/// from.
struct Case {
  Case(Method method, Random& draw)
      : b(2 + draw.below(12)),
        n(b + 40 + draw.below(50)),
        target(n + draw.below(3) * draw.below(1 << 20)),
        shift(draw.below(2)),
        window(5 * n) {
    settings = {
        method, n,    target, shift == 1 ? std::optional(kBos) : std::nullopt, {Tokens(b, kPrompt)},
        0.3,    kEos, b};
    std::iota(window.begin(), window.end(), kText);
  }

  /// The token at place i of a sample that reads straight on.
  TokenId text(int64_t i) const { return i < shift ? kBos : window[i - shift]; }

  int64_t b, n, target, shift;
  Tokens window;
  PlanSettings settings;
};

/// Checks what holds for every plan, and then `check(case, sample)`.
template <typename Prepare, typename Check>
void for_all(Method method, Prepare prepare, Check check) {
  Random draw(Purpose::kPlan, {1});
  for (int64_t trial = 0; trial < 1000 && !testing::Test::HasFailure(); ++trial) {
    Case one(method, draw);
    prepare(one, draw);
    const auto window =
        std::span(one.window).first(one.n * one.settings.windows() + one.settings.lookahead());
    const Sample sample = plan_sample(one.settings, window, Random(Purpose::kPlan, {trial}));
    const auto& positions = sample.position_ids;
    ASSERT_THAT((std::array{sample.input_ids.size(), positions.size(), sample.loss_weights.size()}),
                testing::Each(one.n));
    EXPECT_EQ(positions.front(), 0);
    EXPECT_LT(positions.back(), one.target);
    EXPECT_EQ(std::ranges::adjacent_find(positions, std::greater_equal()), positions.end());
    EXPECT_EQ(sample.loss_weights.front(), 0);
    EXPECT_EQ(sample.input_ids.front(), one.text(0));
    check(one, sample);
  }
}

void as_drawn(Case& /*one*/, Random& /*draw*/) {}

void expect_contiguous(const Case& one, const Sample& sample, int64_t length) {
  for (int64_t i = 1; i < length; ++i) {
    EXPECT_EQ(std::tuple(sample.input_ids[i], sample.position_ids[i], sample.loss_weights[i]),
              std::tuple(one.text(i), i, 1.0));
  }
}

void expect_end_prompt(const Case& one, const Sample& sample) {
  for (int64_t i = one.n - one.b; i < one.n; ++i) {
    EXPECT_EQ(std::tuple(sample.input_ids[i], sample.position_ids[i], sample.loss_weights[i]),
              std::tuple(kPrompt, one.target - one.n + i, 0.3));
  }
}

struct Chunks {
  int64_t cut, skip, later;
};

/// Of the first `length` tokens, which must be two runs in text and positions. The cut is `length`
/// if neither jumps.
Chunks chunks_of(const Case& one, const Sample& sample, int64_t length) {
  int64_t cut = 0;
  while (cut < length && sample.position_ids[cut] == cut && sample.input_ids[cut] == one.text(cut))
    ++cut;
  if (cut == length) return {cut, 0, 0};
  const Chunks chunks{
      cut, sample.position_ids[cut] - cut,
      std::ranges::find(one.window, sample.input_ids[cut]) - one.window.begin() + one.shift - cut};
  for (int64_t i = cut; i < length; ++i) {
    EXPECT_EQ(std::tuple(sample.input_ids[i], sample.position_ids[i], sample.loss_weights[i]),
              std::tuple(one.text(i + chunks.later), i + chunks.skip, 1.0));
  }
  EXPECT_LE(cut, ceil_div(length, 2));
  EXPECT_LE(chunks.skip, one.target - one.n);
  return chunks;
}

TEST(PositionPlan, InterleavedKeepsEachDocumentInOrderAndScoresNoJump) {
  const auto prepare = [](Case& one, Random& draw) {
    one.settings.interleaved = {
        .documents = 2 + draw.below(3), .cuts = draw.below(3), .amplify = true};
  };
  for_all(Method::kInterleaved, prepare, [](const Case& one, const Sample& sample) {
    const int64_t documents = one.settings.interleaved.documents;
    std::vector<Tokens> texts(documents);
    for (int64_t i = 0; i < one.n; ++i) {
      texts.at(sample.documents[i]).push_back(sample.input_ids[i]);
      const bool jumps = i > 0 && (sample.documents[i] != sample.documents[i - 1] ||
                                   sample.position_ids[i] != sample.position_ids[i - 1] + 1);
      EXPECT_FALSE(jumps && sample.loss_weights[i] != 0);
    }
    for (int64_t d = 0; d < documents; ++d) {
      const Range part = Range{0, one.n}.piece(d, documents);
      const auto text = std::span(one.window).subspan(d * one.n + part.begin, part.size());
      EXPECT_EQ(texts[d], opening(d == 0 ? one.settings.bos : std::nullopt, text, part.size()));
    }
    const double own = double(one.n) / double(documents);
    EXPECT_NEAR(own + sample.amplification * (double(one.n) - own), double(one.target), 1e-6);
  });
}

TEST(Plans, ShortAndFullAreTheText) {
  for (const Method method : {Method::kShort, Method::kFull}) {
    for_all(method, as_drawn,
            [](const Case& one, const Sample& sample) { expect_contiguous(one, sample, one.n); });
  }
}

TEST(Plans, AWindowThatBeginsWithTheBosGetsNoSecond) {
  const PlanSettings settings{Method::kShort, 3, 9, kBos};
  EXPECT_THAT(plan_sample(settings, Tokens{kBos, 5, 6}, Random(Purpose::kPlan, {})).input_ids,
              ElementsAre(kBos, 5, 6));
}

TEST(Plans, EndPromptEndsTheWindow) {
  for_all(Method::kEndPrompt, as_drawn, [](const Case& one, const Sample& sample) {
    expect_contiguous(one, sample, one.n - one.b);
    expect_end_prompt(one, sample);
  });
}

TEST(Plans, EndPromptsAreDrawnAlike) {
  const PlanSettings settings{Method::kEndPrompt, 8, 64, {}, {{10, 10}, {11, 11, 11}, {12, 12}}, 1};
  std::vector<int> counts(3);
  for (int64_t index = 0; index < 3000; ++index) {
    ++counts.at(
        plan_sample(settings, Tokens(8), Random(Purpose::kPlan, {0, index})).input_ids.back() - 10);
  }
  for (const int count : counts) EXPECT_NEAR(count, 1000, 105);  // Four standard deviations.
}

TEST(Plans, TailMovesTheLastTokens) {
  for_all(Method::kTail, as_drawn, [](const Case& one, const Sample& sample) {
    expect_contiguous(one, sample, one.n - one.b);
    for (int64_t i = one.n - one.b; i < one.n; ++i) {
      EXPECT_EQ(std::tuple(sample.input_ids[i], sample.position_ids[i], sample.loss_weights[i]),
                std::tuple(one.text(i), i + one.target - one.n, 1.0));
    }
  });
}

TEST(Plans, TailLeavesARowAsItIs) {
  const PlanSettings settings{.method = Method::kTail,
                              .sequence_length = 6,
                              .target_length = 50,
                              .bos = kBos,
                              .tail_length = 2};
  const Tokens row{5 | stream::kStartsRow, 6, 7, 8, stream::kPadding, stream::kPadding};
  const Sample sample = plan_sample(settings, row, Random(Purpose::kPlan, {}));
  EXPECT_THAT(sample.input_ids, ElementsAre(5, 6, 7, 8));
  EXPECT_THAT(sample.position_ids, ElementsAre(0, 1, 48, 49));
}

TEST(Plans, PoseStaysInTheDocumentAtTheCut) {
  int64_t eos_at = 0;
  int read_on = 0;
  for_all(
      Method::kPose,
      [&](Case& one, Random& draw) { one.window[eos_at = 1 + draw.below(3 * one.n)] = kEos; },
      [&](const Case& one, const Sample& sample) {
        const Chunks chunks = chunks_of(one, sample, one.n);
        const int64_t end = eos_at + one.shift + 1;
        if (chunks.cut <= end) {
          EXPECT_LE(chunks.later, std::max<int64_t>(0, end - one.n));
        }
        read_on += chunks.later > 0 ? 1 : 0;
      });
  EXPECT_GT(read_on, 500);
}

TEST(Plans, PoseReachesEveryCutSkipAndOffset) {
  Random draw(Purpose::kPlan, {});
  Case one(Method::kPose, draw);
  one.settings.sequence_length = one.n = 7;
  one.settings.target_length = one.target = 12;
  one.window.resize(35);
  std::array<std::set<int64_t>, 3> seen;
  for (int64_t index = 0; index < 2000; ++index) {
    const auto [cut, skip, later] = chunks_of(
        one, plan_sample(one.settings, one.window, Random(Purpose::kPlan, {index})), one.n);
    if (cut < one.n) seen[0].insert(cut);
    seen[1].insert(skip);
    seen[2].insert(later);
  }
  EXPECT_THAT(seen[0], ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(seen[1], ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_EQ(seen[2].size(), 35 - 7 + 1);
}

TEST(Plans, TheHybridIsPoseBeforeTheEndPrompt) {
  int split = 0;
  for_all(Method::kEndPromptPose, as_drawn, [&](const Case& one, const Sample& sample) {
    split += chunks_of(one, sample, one.n - one.b).skip > 0 ? 1 : 0;
    expect_end_prompt(one, sample);
  });
  EXPECT_GT(split, 600);
}

TEST(Plans, RecallQuotesItsContext) {
  const auto prepare = [](Case& one, Random& draw) {
    const int64_t length = 2 + draw.below(8);
    one.settings.recall = {length,
                           1 + draw.below(length - 1),
                           1 + draw.below(3),
                           0.5,
                           Anchor(draw.below(3)),
                           draw.below(2) == 0,
                           double(draw.below(2))};
  };
  for_all(Method::kRecall, prepare, [](const Case& one, const Sample& sample) {
    const Config::Recall& recall = one.settings.recall;
    const int64_t end = one.n - (recall.end_prompt ? one.b : 0);
    const int64_t a = end - recall.count * recall.length;
    if (recall.pose == 0) expect_contiguous(one, sample, a);
    chunks_of(one, sample, a);
    if (recall.end_prompt) expect_end_prompt(one, sample);
    const std::span tokens(sample.input_ids);
    for (int64_t start = a; start < end; start += recall.length) {
      EXPECT_FALSE(
          std::ranges::search(tokens.subspan(1, a - 1), tokens.subspan(start, recall.length))
              .empty());
      for (int64_t i = 0; i < recall.length; ++i) {
        EXPECT_EQ(sample.position_ids[start + i], sample.position_ids[start] + i);
        EXPECT_EQ(sample.loss_weights[start + i], i < recall.cue ? 0 : 0.5);
      }
    }
    if (recall.anchor == Anchor::kEnd) {
      EXPECT_EQ(sample.position_ids[a], one.target - one.n + a);
    } else if (recall.anchor == Anchor::kNext) {
      EXPECT_EQ(sample.position_ids[end - 1] - sample.position_ids[a - 1], end - a);
    }
  });
}

TEST(Plans, RecallSitsAnywhereBetweenTheContextAndTheEnd) {
  const PlanSettings settings{.method = Method::kRecall,
                              .sequence_length = 10,
                              .target_length = 14,
                              .recall = {3, 1, 1, 1, Anchor::kRandom}};
  std::set<int64_t> starts;
  for (int64_t index = 0; index < 200; ++index)
    starts.insert(
        plan_sample(settings, Tokens(10), Random(Purpose::kPlan, {index})).position_ids[7]);
  EXPECT_THAT(starts, ElementsAre(7, 8, 9, 10, 11));
}

}  // namespace
}  // namespace endprompt
