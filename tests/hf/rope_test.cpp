#include "endprompt/hf/rope.h"

#include <gtest/gtest.h>

namespace endprompt::hf {
namespace {

using Scaling = Rope::Scaling;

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

}  // namespace
}  // namespace endprompt::hf
