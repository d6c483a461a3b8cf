#include <random>

#include <gmock/gmock.h>

#include "tokenizer/samples.h"

namespace endprompt::test {
namespace {

constexpr std::string_view kLlama3Split = R"json({"pre_tokenizer": {"type": "Sequence",
    "pretokenizers": [
      {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}{1,3}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"}},
      {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]}})json";
constexpr std::string_view kAddedTokens = R"({"added_tokens": [
    {"content": "<s>", "special": true}, {"content": "s>"}, {"content": "b1", "normalized": false},
    {"content": "x", "lstrip": true}, {"content": "y", "rstrip": true}, {"content": ".é"}]})";

/// Merges across every kind of place where a wrong cut could fall.
Json greedy_json() {
  return byte_level_json({"Ġ Ġ", "Ċ Ċ", "Ġ Ċ", "a b", "Ġ a", "Ġ 1", "1 1", "a 1", "1 a", ". Ċ",
                          ". a", "' s", "a Ġ", ". .", "Ã ©", "Ġ .", "Ń ä"});
}

std::string random_text(std::mt19937& random) {
  constexpr std::array kParts{"a", "b", "ab", " ", " ",  "\n", "1",  "11",  ".",      "'s",
                              "e", "x", "y",  "é", "中", "▁",  "。", "<s>", "\u0301", "\u0338"};
  std::string text;
  for (int i = 0; i < 30; ++i) text += kParts[random() % kParts.size()];
  return text;
}

/// Streams random texts in random helpings, which may end inside a character.
void expect_exact_cuts(const Tokenizer& tokenizer) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  int cuts = 0;
  for (int trial = 0; trial < 500; ++trial) {
    const std::string text = random_text(random);
    Tokens joined;
    size_t done = 0;
    const auto take = [&](size_t size) {
      const Tokens part = tokenizer.encode(text.substr(done, size), done > 0);
      joined.insert(joined.end(), part.begin(), part.end());
      done += size;
    };
    for (size_t end = 0; end < text.size(); end += 1 + random() % 4) {
      if (const size_t cut = tokenizer.last_cut(text.substr(done, end - done))) {
        take(cut);
        ++cuts;
      }
    }
    take(text.size() - done);
    ASSERT_EQ(joined, tokenizer.encode(text)) << text;
  }
  EXPECT_GT(cuts, 200);
}

class Cuts : public ::testing::TestWithParam<Json> {};

TEST_P(Cuts, KeepTheTokens) { expect_exact_cuts(load(GetParam())); }

TEST_P(Cuts, KeepTheTokensAroundAddedOnes) {
  expect_exact_cuts(load(patched(GetParam(), kAddedTokens)));
}

INSTANTIATE_TEST_SUITE_P(
    Pipelines, Cuts,
    ::testing::ValuesIn(std::vector<Json>{
        greedy_json(),
        patched(greedy_json(), R"({"pre_tokenizer": {"add_prefix_space": true}})"),
        patched(greedy_json(), R"({"pre_tokenizer": {"use_regex": false}})"),
        patched(greedy_json(), R"({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [
            {"type": "Digits", "individual_digits": true},
            {"type": "ByteLevel", "add_prefix_space": true}]}})"),
        patched(greedy_json(), kLlama3Split),
        patched(patched(greedy_json(), kLlama3Split), R"({"normalizer": {"type": "NFC"}})"),
        metaspace_json("first"),
        metaspace_json("always"),
        patched(metaspace_json("always"), R"({"pre_tokenizer": {"split": true}})"),
        patched(metaspace_json(), R"({"model": {"byte_fallback": false}})"),
        patched(metaspace_json(), R"({"model": {"byte_fallback": false, "unk_token": "<unk>",
                                                "fuse_unk": true}})"),
        patched(metaspace_json(), R"({"pre_tokenizer": null, "normalizer": {"type": "Sequence",
            "normalizers": [{"type": "Prepend", "prepend": "▁"},
                            {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]}})"),
    }),
    [](const auto& info) { return std::to_string(info.index); });

TEST(SentencePieceCuts, KeepTheTokens) {
  for (const bool trims_spaces : {false, true}) {
    expect_exact_cuts(load_file("tokenizer.model", sentencepiece_model(trims_spaces)));
  }
}

TEST(LastCut, NeedsNoSpaces) {
  const Tokenizer bytes = load(byte_level_json());
  EXPECT_EQ(bytes.last_cut("中文。中文中文"), std::string_view("中文").size());
  EXPECT_EQ(bytes.last_cut("f(x)+g(yz)"), std::string_view("f(x)+g").size());
  EXPECT_EQ(load(metaspace_json()).last_cut("中文中中中中"), std::string_view("中文").size());
}

TEST(LastCut, IsZeroWhenItCannotBeSure) {
  EXPECT_EQ(load(byte_level_json()).last_cut(""), 0);
  EXPECT_EQ(load(byte_level_json()).last_cut("unbroken"), 0);
  for (const char* patch : {
           R"({"pre_tokenizer": {"type": "Split", "behavior": "Isolated",
                                 "pattern": {"Regex": "..."}}})",
           R"({"normalizer": {"type": "Replace", "pattern": {"String": "e t"}, "content": "-"}})",
           R"({"pre_tokenizer": {"use_regex": false}, "model": {"ignore_merges": true}})",
       }) {
    EXPECT_EQ(load(patched(byte_level_json(), patch)).last_cut("one two three"), 0) << patch;
  }
}

}  // namespace
}  // namespace endprompt::test
