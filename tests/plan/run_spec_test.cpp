#include <gtest/gtest.h>

#include "endprompt/plan/stored_run.h"
#include "plan/planning.h"
#include "support/refusal.h"

namespace endprompt::test {
namespace {

using Scaling = hf::Rope::Scaling;

TEST(RunSpec, ResolvesEveryAutoFromTheBase) {
  const RunSpec spec = spec_of(config_with());
  EXPECT_EQ(spec.data.sequence_length, 8192);
  EXPECT_EQ(spec.extended.window, 65536);
  const hf::Rope& rope = spec.extended.rope;
  EXPECT_EQ(std::tuple(rope.scaling, rope.factor, rope.original_window, rope.low_freq_factor,
                       rope.high_freq_factor),
            std::tuple(Scaling::kLlama3, 1.4 * 8, 8192, 22, 96));
  EXPECT_NEAR(rope.query_gain.value_or(0), 1.459, 1e-3);
  EXPECT_EQ(spec.base.rope, kLlama3.rope);
  EXPECT_EQ(spec.data.corpus.cache_folder, "cache");
  EXPECT_FALSE(spec.data.corpus.waves);
  EXPECT_TRUE(spec_of(config_with({"train.steps=5"})).data.corpus.waves);
  EXPECT_EQ(
      spec_of(config_with({"context.method=full", "data.sequence_length=9"})).data.sequence_length,
      65536);
}

TEST(RunSpec, RoundsTheFactorUpUnlessServersNeedItExact) {
  const Config config = config_with({"context.target_length=20k"});
  EXPECT_EQ(spec_of(config).extended.rope.factor, 1.4 * 2.5);
  EXPECT_EQ(spec_of(config_with({"context.target_length=20k", "context.rope=linear"}))
                .extended.rope.factor,
            3);
  EXPECT_EQ(
      spec_of(config_with({"context.target_length=20k", "context.rope=yarn"})).extended.rope.factor,
      2.5);
  hf::Architecture scaled = kLlama3;
  scaled.rope = {.scaling = Scaling::kLinear, .factor = 2};
  EXPECT_EQ(spec_of(config, {}, scaled).extended.rope.factor, 5);
}

TEST(RunSpec, AFactorOfOneStretchesNothing) {
  const RunSpec spec = spec_of(config_with({"context.target_length=8k", "context.factor=1"}));
  EXPECT_EQ(std::tuple(spec.extended.rope.factor, spec.stretch.bands.gain), std::tuple(1, 1));
}

TEST(RunSpec, AScaledBaseKeepsItsTypeAndGetsNoGain) {
  hf::Architecture scaled = kLlama3;
  scaled.rope = {5e5, Scaling::kLlama3, 8, 1024};
  const RunSpec spec = spec_of(config_with(), {}, scaled);
  EXPECT_EQ(spec.extended.rope, (hf::Rope{5e5, Scaling::kLlama3, 64, 1024}));
  EXPECT_EQ(spec.stretch.bands.gain, 1);
}

TEST(RunSpec, RefusesAFactorThatIsMissingOrIdle) {
  EXPECT_THAT([] { spec_of(config_with({"context.target_length=8k"})); },
              Refuses("context.factor"));
  EXPECT_THAT([] { spec_of(config_with({"context.rope=none", "context.factor=2"})); },
              Refuses("no effect"));
  EXPECT_EQ(spec_of(config_with({"context.target_length=8k", "context.factor=2"})).stretch.factor,
            2);
}

// A run that began under other defaults has stored what these overrides give.
TEST(StoredRun, KeepsAllThatTheConfigLeavesOpen) {
  const RunRecord stored =
      stored_with({"context.rope=yarn", "data.sequence_length=4k", "data.shuffle=false",
                   "train.learning_rate=1e-4", "train.steps=5", "checkpoint.keep=9"});
  const Config wanted = config_with({"context.rope=auto", "data.files=moved"});
  const RunSpec spec = spec_of(wanted, stored);
  EXPECT_EQ(spec.extended.rope, (hf::Rope{5e5, Scaling::kYarn, 8, 8192}));
  EXPECT_EQ(spec.data.sequence_length, 4096);
  EXPECT_FALSE(spec.data.corpus.shuffle);
  EXPECT_TRUE(spec.data.corpus.waves);
  EXPECT_EQ(spec.optimizer.learning_rate, 1e-4);

  EXPECT_EQ(std::get<StepBudget>(spec.budget).steps, 5);
  EXPECT_THAT(spec.data.corpus.files, testing::ElementsAre("moved"));
  EXPECT_EQ(spec.checkpoint.keep, 9);
  EXPECT_THAT(overruled_defaults(wanted, stored),
              testing::ElementsAre("data.shuffle: false", "train.learning_rate: 0.0001",
                                   "checkpoint.keep: 9", "train.steps: 5"));
}

TEST(StoredRun, RefusesAnotherValueThatIsAskedFor) {
  const RunRecord stored = stored_with({"train.learning_rate=1e-4"});
  EXPECT_THAT([&] { spec_of(config_with({"train.learning_rate=2e-5"}), stored); },
              Refuses("another run", "train.learning_rate was 0.0001"));
  EXPECT_THAT([&] { spec_of(config_with({"data.text_field=auto"}), stored); },
              Refuses("data.text_field"));
  Config set_in_code = config_with();
  set_in_code.lora.rank = 8;
  EXPECT_THAT([&] { spec_of(set_in_code, stored); }, Refuses("lora.rank"));

  const std::vector<std::string> full{"context.method=full", "context.target_length=16k",
                                      "data.sequence_length=9"};
  EXPECT_EQ(spec_of(config_with(full), stored_with(full)).data.sequence_length, 16384);
}

TEST(StepSchedule, CountsEachKindOfBudgetFromWhereTheRunIs) {
  const auto schedule = [](const char* budget, const Progress& start = {}) {
    return spec_of(config_with({budget, "train.batch_size=4"}))
        .schedule(/*samples_per_epoch=*/10, start);
  };
  EXPECT_EQ(schedule("train.steps=3").samples(), 12);
  EXPECT_EQ(schedule("train.tokens=32769").steps(), 2);  // One past a step of 4 x 8192.
  EXPECT_EQ(schedule("train.epochs=1").batch_from(8), (Range{8, 10}));
  const Progress after_a_short_batch{.step = 3, .samples = 10};
  EXPECT_EQ(schedule("train.steps=5", after_a_short_batch).samples(), 18);
  EXPECT_EQ(schedule("train.epochs=2", after_a_short_batch).steps(), 6);
  EXPECT_EQ(schedule("train.steps=1", after_a_short_batch).steps(), 3);
}

}  // namespace
}  // namespace endprompt::test
