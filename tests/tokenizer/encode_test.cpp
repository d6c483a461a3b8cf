#include <gmock/gmock.h>

#include "endprompt/base/parallel.h"
#include "support/refusal.h"
#include "tokenizer/samples.h"

namespace endprompt::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

TEST(Encode, MergesByRankThenFromTheLeft) {
  const Tokenizer tokenizer = load(byte_level_json({"b c", "a b", "a a"}));
  EXPECT_THAT(tokenizer.encode("abc"), ElementsAre('a', 256));
  EXPECT_THAT(tokenizer.encode("aaa"), ElementsAre(258, 'a'));
  EXPECT_THAT(tokenizer.encode(""), ElementsAre());
}

TEST(Encode, IgnoreMergesTakesAWholeWordFromTheVocabulary) {
  const Json file = patched(byte_level_json(), R"({"model": {"vocab": {"Ġxy": 258}}})");
  EXPECT_THAT(load(file).encode(" xy"), ElementsAre(' ', 'x', 'y'));
  EXPECT_THAT(load(patched(file, R"({"model": {"ignore_merges": true}})")).encode(" xy xyz"),
              ElementsAre(258, ' ', 'x', 'y', 'z'));
}

TEST(Encode, UnknownLettersAreDroppedKeptOrFused) {
  Json file = Json::parse(R"({"model": {"vocab": {"a": 0, "aa": 1, "?": 2}, "merges": ["a a"]}})");
  EXPECT_THAT(load(file).encode("axya"), ElementsAre(1));
  file["model"]["unk_token"] = "?";
  EXPECT_THAT(load(file).encode("axya"), ElementsAre(0, 2, 2, 0));
  file["model"]["fuse_unk"] = true;
  EXPECT_THAT(load(file).encode("axya"), ElementsAre(0, 2, 0));

  file["model"]["unk_token"] = "<unk>";
  EXPECT_THAT(load(file).encode("aa"), ElementsAre(1));
  EXPECT_THAT([&] { load(file).encode("x"); }, Refuses("unk_token", "<unk>"));
}

TEST(Encode, RefusesInvalidUtf8) {
  const Tokenizer tokenizer = load(byte_level_json());
  for (const char* text : {"ab\xFF", "ab\xE4\xB8", "ab\xED\xA0\x80", "ab\xC0\x80"}) {
    EXPECT_THAT([&] { tokenizer.encode(text); }, Refuses("UTF-8", "byte 2"));
  }
}

TEST(Encode, TakesMegabytesWithoutABreak) {
  const Tokenizer tokenizer = load(byte_level_json({"a a", "Ġ Ġ"}));
  constexpr size_t kPairs = 1 << 20;
  EXPECT_TRUE(tokenizer.encode(std::string(2 * kPairs, 'a')) == Tokens(kPairs, 256));
  EXPECT_TRUE(tokenizer.encode(std::string(2 * kPairs, ' ')) == Tokens(kPairs, 257));
}

TEST(Encode, TokenizersSharingThreadsKeepTheirOwnWords) {
  const std::array tokenizers{load(byte_level_json({"a b"})),
                              load(byte_level_json({"x y", "a b"}))};
  std::vector<TokenId> ids(1000);
  parallel_tasks(std::ssize(ids), [&](int64_t i) {
    ids[i] = tokenizers[i % 2].encode("ab").at(0) - static_cast<TokenId>(i % 2);
  });
  EXPECT_THAT(ids, Each(256));
}

TEST(EncodePrompt, OnlyPromptsSpellSpecialTokens) {
  for (const Tokenizer& tokenizer :
       {load(metaspace_json()), load_file("tokenizer.model", sentencepiece_model())}) {
    EXPECT_THAT(tokenizer.encode_prompt("ab</s>ab"), ElementsAre(kMarkAb, kEos, kAb));
    EXPECT_THAT(tokenizer.encode("ab<s>"),
                ElementsAre(kMarkAb, kByte0 + '<', kByte0 + 's', kByte0 + '>'));
  }
}

TEST(EncodePrompt, ThePrependSchemeDecidesWhichStretchesGetASpace) {
  EXPECT_THAT(load(metaspace_json("always")).encode_prompt("ab<s>ab"),
              ElementsAre(kMarkAb, kBos, kMarkAb));
  EXPECT_THAT(load(metaspace_json("never")).encode_prompt("ab<s>ab"), ElementsAre(kAb, kBos, kAb));
  const Tokenizer legacy =
      load_file("tokenizer.model", sentencepiece_model(), R"({"legacy": true})");
  EXPECT_THAT(legacy.encode_prompt("ab<s>ab"), ElementsAre(kMarkAb, kBos, kMarkAb));
}

TEST(AddedTokens, TheLongestWinsAndStripsWhatItAsksTo) {
  const Tokenizer tokenizer = load(patched(byte_level_json(), R"({"added_tokens": [
      {"content": "<x", "lstrip": true}, {"content": "<x>", "rstrip": true}]})"));
  EXPECT_THAT(tokenizer.encode("a \n<x <x>\t b"), ElementsAre('a', 258, ' ', 259, 'b'));
}

TEST(Decode, RoundTripsAndLeavesOutWhatIsNotText) {
  for (const Tokenizer& tokenizer :
       {load(metaspace_json()), load_file("tokenizer.model", sentencepiece_model())}) {
    EXPECT_EQ(tokenizer.decode(tokenizer.encode("ab  é中中\n")), "ab  é中中\n");
    const Tokens ids{kBos, kMarkAb, kAfterLast, -1, kEos};
    EXPECT_EQ(tokenizer.decode(ids), "<s> ab</s>");
    EXPECT_EQ(tokenizer.decode(ids, /*keep_special=*/false), "ab");
  }
}

TEST(Decode, ReplacesBrokenCharacters) {
  EXPECT_EQ(load(byte_level_json()).decode(Tokens{257, 0xE4, 0xB8, 'a', 0x80}), " ab�a�");
  EXPECT_EQ(load(metaspace_json()).decode(Tokens{kByte0 + 0xE4, kByte0 + 0xB8, kA}), "��a");
}

TEST(Decode, AnAddedTokenOutsideTheByteLettersStandsForItself) {
  const Json file = patched(byte_level_json(), R"({"added_tokens": [{"content": "é 中"}]})");
  EXPECT_EQ(load(file).decode(Tokens{258, 257}), "é 中 ab");
}

TEST(Decode, MetaspaceDropsOnlyThePrefix) {
  Json file = metaspace_json();
  file["decoder"] = file["pre_tokenizer"];
  EXPECT_EQ(load(file).decode(Tokens{kMarkAb, kMarkAb}), "ab ab");
}

}  // namespace
}  // namespace endprompt::test
