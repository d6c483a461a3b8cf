#include "endprompt/config/config.h"

#include "endprompt/base/json.h"
#include "support/refusal.h"
#include "support/temp_folder.h"

namespace endprompt {
namespace {

using test::Refuses;

constexpr const char* kLeast =
    "{model: m, output: o, data: {files: f}, context: {target_length: 64k}}";

Config load(const std::string& name, const std::string& text,
            const std::vector<std::string>& overrides = {}) {
  return load_config(test::TempFolder().write(name, text), overrides);
}
Config with(const std::vector<std::string>& overrides) { return load("c.yaml", kLeast, overrides); }

TEST(Config, TheShippedRecipeIsThePapers) {
  const Config config = load_config("configs/llama3_64k.json");
  EXPECT_EQ(config.train.tokens, 1'000'000'000);
  EXPECT_EQ(config.train.epochs, std::nullopt);
  EXPECT_EQ(config.train.batch_size, 64);
  EXPECT_EQ(config.train.learning_rate, 2e-5);
  EXPECT_EQ(config.train.warmup_steps, 20);
  EXPECT_EQ(config.data.sequence_length, 8192);
  EXPECT_EQ(config.context.target_length, 65536);
}

TEST(Config, YamlAndJsonAsPeopleWriteThemAgree) {
  const Config yaml = load("c.yml",
                           "\xEF\xBB\xBF# a comment\r\nmodel: m\r\noutput: "
                           "2024\r\ncheckpoint:\r\ndata:\r\n  files: [a/*.jsonl]\r\n"
                           "  shuffle: False\r\ncontext.target_length: 64K\r\ntrain: {tokens: "
                           "1_000_000, learning_rate: 3e-5}");
  const Config json = load("c.JSON",
                           "\xEF\xBB\xBF"
                           R"({"model": "m", "output": "2024", // a comment
    "data": {"files": "a/*.jsonl", "shuffle": false}, "context": {"target_length": 65536},
    "train": {"tokens": 1e6, "learning_rate": 0.00003}})");
  EXPECT_EQ(to_json(yaml), to_json(json));
  EXPECT_EQ(yaml.train.tokens, 1'000'000);
  EXPECT_FALSE(yaml.data.shuffle);
}

TEST(Config, ReadsBackWhatItWrites) {
  const Json written = to_json(
      with({"train.steps=3", "train.recompute=all", "context.rope=yarn", "eval.enabled=no"}));
  EXPECT_EQ(to_json(load("c.json", written.dump())), written);
  EXPECT_EQ(to_json(config_from_json(written, "")), written);
}

TEST(Config, AnOverrideIsTakenAsTyped) {
  using Texts = std::vector<std::string>;
  EXPECT_EQ(with({"context.end_prompts=a: b, c #d=e"}).context.end_prompts, Texts{"a: b, c #d=e"});
  EXPECT_EQ(with({R"(context.end_prompts=["a, b", <|eot_id|>])"}).context.end_prompts,
            (Texts{"a, b", "<|eot_id|>"}));
  EXPECT_EQ(with({"checkpoint={keep: 7}"}).checkpoint.keep, 7);
  EXPECT_EQ(with({"context.factor=2", "context.factor=auto"}).context.factor, std::nullopt);
}

TEST(Config, ABudgetClearsAnInheritedOne) {
  EXPECT_EQ(with({}).train.epochs, 1);
  const Config::Train train = with({"train.tokens=5", "train.steps=3"}).train;
  EXPECT_TRUE(train.steps == 3 && !train.tokens && !train.epochs);
  EXPECT_THAT([] { with({"train={steps: 1, epochs: 2}"}); },
              Refuses("train.epochs", "train.steps"));
  EXPECT_THAT([] { with({"train.epochs=null"}); }, Refuses("one of"));
}

TEST(Config, AnUnknownKeyGetsTheNearestName) {
  for (const char* typo :
       {"train.lerning_rate=1", "learning_rate=1", "lerning_rate=1", "optimizer.learning_rate=1"}) {
    EXPECT_THAT([&] { with({typo}); },
                Refuses("unknown key", "did you mean \"train.learning_rate\""));
  }
}

TEST(Config, BadValuesNameTheKey) {
  for (const std::string bad :
       {"seed=-1", "seed=1.5", "seed=1x", "device=gpu", "train.learning_rate=nan",
        "train.batch_size=", "data.shuffle=2", "data.files=[]", "context.target_length=1e9",
        "context.end_prompt_weight=0", "model=null", "train=3", "context.rope_theta=5"}) {
    EXPECT_THAT([&] { with({bad}); }, Refuses(bad.substr(0, bad.find('=')))) << bad;
  }
}

TEST(Config, BadFilesNameTheFile) {
  EXPECT_THAT([] { load("c.yaml", "model: m"); }, Refuses("c.yaml", "output is required"));
  EXPECT_THAT([] { load("c.yaml", "seed: 1\nseed: 2"); }, Refuses("c.yaml:2", "twice"));
  EXPECT_THAT([] { load("c.json", R"({"train": {"steps": 1, "steps": 2}})"); }, Refuses("twice"));
  EXPECT_THAT([] { load("c.yaml", "a: [1\nb: 2"); }, Refuses("c.yaml:2", "YAML"));
  EXPECT_THAT([] { load("c.json", "{\n\"a\": }"); }, Refuses("c.json", "line 2"));
  EXPECT_THAT([] { load("c.yaml", "a: &a [*a]"); }, Refuses("nested"));
  EXPECT_THAT([] { load("c.json", std::string(100000, '[')); }, Refuses("nested"));
  EXPECT_THAT([] { load("c.yaml", ""); }, Refuses("c.yaml", "keys and values"));
  EXPECT_THAT([] { load_config("absent.json"); }, Refuses("absent.json", "No such file"));
}

}  // namespace
}  // namespace endprompt
