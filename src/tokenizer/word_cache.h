#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "endprompt/tokenizer/tokenizer.h"

namespace endprompt::tokenization {

/// Remembers the tokens of short words, without locks. Each thread has one direct-mapped table of
/// fixed size, which all caches share: an entry carries the serial number of the cache it is from.
class WordCache {
 public:
  static constexpr size_t kLongestWord = 26;

  /// Appends the tokens of `word`. If they are not remembered, `compute()` must append them.
  template <typename Compute>
  void append(std::string_view word, Tokens& out, Compute&& compute) const {
    if (word.size() > kLongestWord) return compute();
    Entry& entry = entry_for(word);
    if (entry.owner == serial_ && word == std::string_view(entry.word.data(), entry.word_size)) {
      for (size_t i = 0; i < entry.token_count; ++i) out.push_back(entry.tokens[i]);
      return;
    }
    const size_t start = out.size();
    compute();
    const auto tokens = std::span(out).subspan(start);
    if (tokens.size() > entry.tokens.size()) return;
    entry.owner = serial_;
    entry.word_size = word.size();
    entry.token_count = tokens.size();
    std::ranges::copy(word, entry.word.begin());
    std::ranges::copy(tokens, entry.tokens.begin());
  }

 private:
  struct alignas(64) Entry {
    uint32_t owner;
    uint8_t word_size;
    uint8_t token_count;
    std::array<char, kLongestWord> word;
    std::array<TokenId, 8> tokens;
  };
  static_assert(sizeof(Entry) == 64, "a lookup should touch one cache line");

  static Entry& entry_for(std::string_view word) {
    constexpr size_t kEntries = 1 << 16;
    thread_local std::vector<Entry> table(kEntries);
    return table[std::hash<std::string_view>{}(word) % kEntries];
  }

  static inline std::atomic<uint32_t> last_serial_ = 0;
  uint32_t serial_ = ++last_serial_;
};

}  // namespace endprompt::tokenization
