#pragma once

#include <array>
#include <bit>
#include <format>
#include <string>
#include <string_view>
#include <vector>

#include "endprompt/base/json.h"
#include "endprompt/tokenizer/tokenizer.h"
#include "support/temp_folder.h"
#include "tokenizer/byte_letters.h"
#include "tokenizer/utf8.h"

// Small tokenizers for the tests to vary.
namespace endprompt::test {

/// `file` with a JSON merge patch applied.
inline Json patched(Json file, std::string_view patch) {
  file.merge_patch(Json::parse(patch));
  return file;
}

/// A tokenizer.json in the manner of GPT-2. A byte is its own id, and merges follow from 256.
inline Json byte_level_json(const std::vector<std::string>& merges = {"a b", "Ġ ab"}) {
  Json vocab;
  for (const char32_t letter : tokenization::kByteLetters) {
    vocab.emplace(tokenization::to_utf8(letter), vocab.size());
  }
  for (std::string merge : merges) vocab.emplace(merge.erase(merge.find(' '), 1), vocab.size());
  return {{"model", {{"type", "BPE"}, {"vocab", vocab}, {"merges", merges}}},
          {"pre_tokenizer", {{"type", "ByteLevel"}, {"add_prefix_space", false}}},
          {"decoder", {{"type", "ByteLevel"}}}};
}

/// Ids in `marked_tokens`.
enum MarkedId : int16_t {
  kUnk,
  kBos,
  kEos,
  kByte0,
  kMark = 259,
  kA,
  kB,
  kAb,
  kMarkAb,
  kAfterLast = 267
};

/// A vocabulary in the manner of Mistral.
inline std::vector<std::string> marked_tokens() {
  std::vector<std::string> tokens{"<unk>", "<s>", "</s>"};
  for (int byte = 0; byte < 256; ++byte) tokens.push_back(std::format("<0x{:02X}>", byte));
  tokens.insert(tokens.end(), {"▁", "a", "b", "ab", "▁ab", "▁▁", "中", "中中"});
  return tokens;
}

/// `marked_tokens` as a tokenizer.json.
inline Json metaspace_json(std::string_view prepend_scheme = "first") {
  Json file = Json::parse(R"({
    "added_tokens": [{"content": "<s>", "special": true}, {"content": "</s>", "special": true}],
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "split": false},
    "model": {"byte_fallback": true, "merges": [["a", "b"], ["▁", "ab"], ["▁", "▁"], ["中", "中"]]},
    "decoder": {"type": "Sequence", "decoders": [
      {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
      {"type": "ByteFallback"}, {"type": "Fuse"},
      {"type": "Strip", "content": " ", "start": 1, "stop": 0}]}})");
  file["pre_tokenizer"]["prepend_scheme"] = prepend_scheme;
  Json& vocab = file["model"]["vocab"];
  for (const std::string& token : marked_tokens()) vocab.emplace(token, vocab.size());
  return file;
}

/// `marked_tokens` as a BPE tokenizer.model, in protobuf's wire format.
inline std::string sentencepiece_model(bool trims_spaces = false) {
  const auto nested = [](char tag, const std::string& body) {
    return std::string{tag, static_cast<char>(body.size())} + body;
  };
  std::string model;
  TokenId id = 0;
  for (const std::string& token : marked_tokens()) {
    enum Type : char { kNormal = 1, kUnknown, kControl, kByte = 6 };
    const Type type = id == kUnk ? kUnknown : id < kByte0 ? kControl : id < kMark ? kByte : kNormal;
    const auto score = std::bit_cast<std::array<char, 4>>(static_cast<float>(-id++));
    model += nested(0x0A, nested(0x0A, token) + std::string{0x15, score[0], score[1], score[2],
                                                            score[3], 0x18, type});
  }
  const std::string bpe_with_byte_fallback = "\x18\x02\x98\x02\x01";
  return model + nested(0x12, bpe_with_byte_fallback) +
         nested(0x1A, {0x20, static_cast<char>(trims_spaces)});
}

inline Tokenizer load_file(const char* name, std::string_view contents,
                           std::string_view settings = "{}") {
  const TempFolder folder;
  folder.write(name, contents);
  folder.write("tokenizer_config.json", settings);
  return Tokenizer(folder.path());
}

inline Tokenizer load(const Json& file) { return load_file("tokenizer.json", file.dump()); }

}  // namespace endprompt::test
