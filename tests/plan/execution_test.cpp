#include <gtest/gtest.h>

#include "plan/planning.h"
#include "support/refusal.h"

namespace endprompt::test {
namespace {

Execution execution_of(const std::vector<std::string>& overrides, const Hardware& hardware,
                       const std::optional<RunRecord>& stored = {}) {
  const Config config = config_with(overrides);
  return plan_execution(spec_of(config, stored), config, hardware, stored);
}

TEST(Execution, EveryKeyComesThroughBothStages) {
  const std::vector<std::string> given{"seed=3",
                                       "device=cuda",
                                       "data.files=[a, b]",
                                       "data.weights=[1, 2]",
                                       "data.sequence_length=4k",
                                       "data.cache_dir=c",
                                       "data.waves=false",
                                       "data.held_out=0.1",
                                       "data.chat_date=2026-01-02",
                                       "context.base_window=8k",
                                       "context.rope=theta",
                                       "context.factor=1",
                                       "context.rope_theta=1e7",
                                       "context.method=pose",
                                       "lora.rank=4",
                                       "context.interleaved.plain=0.5",
                                       "train.tokens=99",
                                       "train.from_scratch=true",
                                       "train.precision=fp8",
                                       "train.state=bf16",
                                       "train.sharding=parameters",
                                       "train.reduce_every=step",
                                       "train.micro_batch_size=2",
                                       "train.recompute=7",
                                       "train.offload=false",
                                       "train.weight_decay=0.1",
                                       "train.profile=true",
                                       "eval.enabled=false",
                                       "eval.files=e",
                                       "eval.depths=2",
                                       "checkpoint.background=false",
                                       "checkpoint.keep=5"};
  EXPECT_EQ(settings_of(stored_with(given).config), settings_of(config_with(given)));
  for (const auto& [key, value] : settings_of(stored_with({}).config))
    EXPECT_NE(value, "auto") << key;
}

TEST(Execution, AStoredRunKeepsItsFormatsAndOnTheSameHardwareItsPlan) {
  const RunRecord stored =
      stored_with({"train.state=bf16", "train.micro_batch_size=1", "train.recompute=9"});
  const MemoryPlan same = execution_of({}, gpus(8), stored).memory;
  EXPECT_EQ(std::tuple(same.state, same.micro_batch_size, same.recompute),
            std::tuple(Precision::kBf16, 1, 9));
  for (const Execution& other : {execution_of({}, gpus(16), stored),
                                 execution_of({"train.micro_batch_size=2"}, gpus(8), stored)}) {
    EXPECT_EQ(other.memory.state, Precision::kBf16);
    EXPECT_EQ(other.memory.recompute, 0);
  }
}

TEST(Execution, OneGpuOffloadsItsMomentsRatherThanRecompute) {
  Hardware roomy = gpus(1);
  roomy.host_bytes = int64_t{128} << 30;
  const MemoryPlan plan = execution_of({}, roomy).memory;
  EXPECT_EQ(std::tuple(plan.offload, plan.recompute, plan.gradient(1)),
            std::tuple(true, 0, Precision::kFp32));

  Hardware cramped = gpus(1);
  cramped.host_bytes = int64_t{48} << 30;
  for (const auto& stored : {std::optional<RunRecord>(), std::optional(stored_with({}, roomy))}) {
    const MemoryPlan other = execution_of({}, cramped, stored).memory;
    EXPECT_FALSE(other.offload);
    EXPECT_GT(other.recompute, 0);
  }
}

TEST(Execution, CheckpointsAreWrittenInTheBackgroundWhereTheHostHasRoom) {
  Hardware roomy = gpus(1);
  roomy.host_bytes = int64_t{128} << 30;
  const Execution execution = execution_of({}, roomy);
  EXPECT_EQ(execution.snapshot_bytes, execution.costs.checkpoint_bytes);
  EXPECT_EQ(execution_of({"checkpoint.background=false"}, roomy).snapshot_bytes, 0);

  Hardware cramped = gpus(1);  // Room for the moments, or for the snapshot, but not for both.
  cramped.host_bytes = int64_t{80} << 30;
  EXPECT_EQ(execution_of({}, cramped, stored_with({}, roomy)).snapshot_bytes, 0);
  EXPECT_THROW(execution_of({"checkpoint.background=true"}, cramped), InputError);
}

TEST(Execution, EvaluationGivesWayUnlessItIsAskedFor) {
  EXPECT_TRUE(execution_of({}, gpus(1)).memory.evaluates);
  const Execution far = execution_of({"context.target_length=256k"}, gpus(1));
  EXPECT_TRUE(far.evaluation_left_out);
  EXPECT_FALSE(far.memory.evaluates);
  EXPECT_THAT([] { execution_of({"context.target_length=256k", "eval.enabled=true"}, gpus(1)); },
              Refuses("no plan fits", "eval.enabled: false"));
}

TEST(Execution, RefusesFormatsThatCannotRun) {
  Hardware a100 = gpus(8);
  a100.has_fp8 = false;
  EXPECT_THAT([&] { execution_of({}, a100, stored_with({"train.precision=fp8"})); },
              Refuses("8.9"));
  EXPECT_THAT([] { execution_of({"train.precision=fp32", "train.state=bf16"}, gpus(8)); },
              Refuses("train.state"));
}

}  // namespace
}  // namespace endprompt::test
