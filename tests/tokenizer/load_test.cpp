#include <set>

#include <gmock/gmock.h>

#include "support/refusal.h"
#include "tokenizer/samples.h"

namespace endprompt::test {
namespace {

constexpr std::string_view kAddsBos = R"({"post_processor": {"type": "Sequence", "processors": [
    {"type": "ByteLevel"},
    {"type": "TemplateProcessing", "special_tokens": {"<s>": {"ids": [1]}, "</s>": {"ids": [2]}},
     "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}},
                {"SpecialToken": {"id": "</s>"}}]}]}})";

TEST(Load, RefusesWhatItDoesNotKnowByName) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {R"({"model": {"type": "WordPiece"}})", "WordPiece"},
      {R"({"model": {"dropout": 0.1}})", "dropout"},
      {R"({"model": {"end_of_word_suffix": "</w>"}})", "end_of_word_suffix"},
      {R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKC"}]}})", "NFKC"},
      {R"({"pre_tokenizer": {"type": "Whitespace"}})", "Whitespace"},
      {R"({"pre_tokenizer": {"prepend_scheme": "often"}})", "often"},
      {R"({"pre_tokenizer": {"type": "Split", "behavior": "Twice"}})", "Twice"},
      {R"({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [
           {"type": "ByteLevel", "add_prefix_space": false}, {"type": "Digits"}]}})",
       "after ByteLevel"},
      {R"({"post_processor": {"type": "BertProcessing"}})", "BertProcessing"},
      {R"({"decoder": {"type": "CTC"}})", "CTC"},
      {R"({"added_tokens": [{"content": "x", "single_word": true}]})", "single_word"},
      {R"({"model": {"vocab": {"a": -1}}})", "model.vocab"},
      {R"({"model": {"vocab": {"a": 4000000000}}})", "model.vocab"},
      {R"({"model": {"merges": ["a b", "ab"]}})", "model.merges[1]"},
      {R"({"model": {"merges": [["a", "b", "a"]]}})", "model.merges[0]"},
      {R"({"model": {"merges": ["b a"]}})", "\"ba\""},
      {R"({"model": null})", "model"},
  };
  for (const auto& entry : cases) {
    EXPECT_THAT([&] { load(patched(metaspace_json(), entry.first)); },
                Refuses("tokenizer.json: ", entry.second));
  }
}

TEST(Load, RefusesPatternsThatPcre2WouldMisread) {
  for (const char* regex : {"(", "\\w+", "\\p{Han}", "[a[b]]", "[a-z&&b]", "a{1,2}+", "(?m:.)"}) {
    Json file = byte_level_json();
    file["normalizer"] = {{"type", "Replace"}, {"pattern", {{"Regex", regex}}}, {"content", ""}};
    EXPECT_THAT([&] { load(file); }, Refuses("tokenizer.json: ", "pattern")) << regex;
  }
}

TEST(Load, RefusesFilesThatAreNotTokenizers) {
  const TempFolder empty;
  EXPECT_THAT([&] { Tokenizer{empty.path()}; }, Refuses("no tokenizer.json or tokenizer.model"));
  for (const char* name : {"tokenizer.json", "tokenizer.model"}) {
    for (const std::string& contents :
         {std::string(), std::string("[]"), std::string("version https://git-lfs"),
          std::string(100'000, '['), metaspace_json().dump().substr(0, 999),
          sentencepiece_model().substr(0, 999)}) {
      EXPECT_THAT([&] { load_file(name, contents); }, Refuses(name));
    }
  }
}

TEST(Load, AnyValueOfTheWrongTypeIsRefusedOrHarmless) {
  const Json file = patched(metaspace_json(), kAddsBos);
  const Json leaves = file.flatten();
  std::set<std::string> paths;
  for (const auto& leaf : leaves.items()) {
    if (leaf.key().find("<0x") != std::string::npos) continue;
    for (Json::json_pointer path(leaf.key()); !path.empty(); path.pop_back()) {
      paths.insert(path.to_string());
    }
  }
  for (const std::string& path : paths) {
    for (const Json& value : Json::parse(R"([null, -1, "", [], {}, [[1]]])")) {
      Json damaged = file;
      damaged[Json::json_pointer(path)] = value;
      try {
        const Tokenizer tokenizer = load(damaged);
        tokenizer.decode(tokenizer.encode_prompt("<s>ab 中é"));
      } catch (const InputError& error) {
        EXPECT_THAT(error.what(), ::testing::HasSubstr("tokenizer.json: ")) << path;
      }
    }
  }
}

TEST(Bos, ThePostProcessorsComesFirstAndTheSettingsMustNameTheirs) {
  const Json file = metaspace_json();
  EXPECT_EQ(load_file("tokenizer.json", file.dump(), R"({"add_bos_token": true})").bos(),
            std::nullopt);
  const Tokenizer adding =
      load_file("tokenizer.json", patched(file, kAddsBos).dump(), R"({"add_bos_token": false})");
  EXPECT_EQ(adding.bos(), kBos);
  EXPECT_EQ(adding.encode_prompt("ab"), Tokens{kMarkAb});
}

TEST(Bos, ComesFromTheSettingsForSentencePiece) {
  const std::string model = sentencepiece_model();
  EXPECT_EQ(load_file("tokenizer.model", model).bos(), kBos);
  EXPECT_EQ(load_file("tokenizer.model", model, R"({"add_bos_token": false})").bos(), std::nullopt);
  EXPECT_EQ(load_file("tokenizer.model", model, R"({"add_bos_token": true})").bos(), kBos);
}

TEST(Eos, EachSourceOverridesTheLastAndChangesTheFingerprint) {
  const TempFolder folder;
  std::set<std::string> fingerprints;
  const auto eos_after = [&](const char* name, std::string_view contents) {
    folder.write(name, contents);
    const Tokenizer tokenizer(folder.path());
    EXPECT_TRUE(fingerprints.insert(tokenizer.fingerprint()).second) << name;
    return tokenizer.eos();
  };
  EXPECT_EQ(eos_after("tokenizer.model", sentencepiece_model()), kEos);
  EXPECT_EQ(eos_after("tokenizer.json", metaspace_json().dump()), std::nullopt);
  EXPECT_EQ(eos_after("config.json", R"({"eos_token_id": [7, 8]})"), 7);
  EXPECT_EQ(eos_after("special_tokens_map.json", R"({"eos_token": "<s>"})"), kBos);
  EXPECT_EQ(eos_after("tokenizer_config.json", R"({"eos_token": {"content": "</s>"}})"), kEos);
  EXPECT_EQ(eos_after("tokenizer.json", metaspace_json("never").dump()), kEos);
}

TEST(Eos, ABadValueNamesItsFile) {
  const TempFolder folder;
  folder.write("tokenizer.json", metaspace_json().dump());
  folder.write("config.json", R"({"eos_token_id": -1})");
  EXPECT_THAT([&] { Tokenizer{folder.path()}; }, Refuses("/config.json", "eos_token_id", "-1"));
  folder.write("tokenizer_config.json", R"({"eos_token": 2})");
  EXPECT_THAT([&] { Tokenizer{folder.path()}; }, Refuses("tokenizer_config.json", "eos_token"));
}

TEST(Fingerprint, DoesNotDependOnTheFolder) {
  EXPECT_EQ(load(metaspace_json()).fingerprint(), load(metaspace_json()).fingerprint());
}

}  // namespace
}  // namespace endprompt::test
