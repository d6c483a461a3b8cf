#include "endprompt/hf/rope.h"

#include <gtest/gtest.h>

#include "support/refusal.h"

namespace endprompt::hf {
namespace {

using Scaling = Rope::Scaling;

Rope extended(const Rope& base, Config::Context context) {
  return extend_rope(base, 8192, 128, context);
}

TEST(Rope, EverySpellingReadsAlike) {
  const Rope expected{.theta = 5e5, .scaling = Scaling::kLinear, .factor = 4};
  for (
      const char* text :
      {R"({"rope_theta": 5e5, "rope_scaling": {"type": "linear", "factor": 4}})",
       R"({"rope_theta": 500000, "rope_scaling": {"rope_type": "linear", "factor": 4.0}})",
       R"({"rope_scaling": null, "rope_parameters": {"rope_type": "linear", "factor": 4, "rope_theta": 5e5}})"}) {
    EXPECT_EQ(read_rope(Json::parse(text), 8192, ""), expected) << text;
  }
}

TEST(Rope, ReadsBackWhatItWrites) {
  for (const Rope& rope : {Rope{.theta = 7}, Rope{1e6, Scaling::kLlama3, 32, 4096, 2, 5},
                           Rope{1e6, Scaling::kYarn, 3, 4096, 1, 4, 2, 9, false, 1.5}}) {
    Json config = {{"rope_parameters", {{"rope_theta", 1}}}};
    write_rope(rope, config);
    EXPECT_EQ(read_rope(config, 1, ""), rope);
  }
}

TEST(ExtendRope, RoundsTheFactorUpUnlessServersNeedItExact) {
  EXPECT_EQ(extended({}, {.target_length = 20480}).factor, 3);
  EXPECT_EQ(extended({}, {.target_length = 20480, .rope = RopeRule::kYarn}).factor, 2.5);
  EXPECT_EQ(extended({.scaling = Scaling::kLinear, .factor = 2}, {.target_length = 20480}).factor,
            5);
}

TEST(ExtendRope, RefusesAFactorThatIsMissingOrIdle) {
  EXPECT_THAT([] { extended({}, {.target_length = 8192}); }, test::Refuses("context.factor"));
  EXPECT_THAT([] { extended({}, {16384, RopeRule::kNone, 2}); }, test::Refuses("no effect"));
  EXPECT_EQ(extended({}, {.target_length = 8192, .factor = 2}).factor, 2);
}

}  // namespace
}  // namespace endprompt::hf
