#include "tokenizer/merges.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "endprompt/base/error.h"

namespace endprompt::tokenization {

struct Merges::Workspace {
  /// A symbol's neighbours, and the rule that would merge it with the next one.
  struct Link {
    uint32_t previous;
    uint32_t next;
    uint32_t rank;
    TokenId merged;
  };

  std::vector<Link> links;
  /// A min-heap of rank << 32 | position. An entry is stale if its link has another rank by now.
  std::vector<uint64_t> queue;
};

Merges::Merges(std::span<const Rule> rules) : slots_(std::bit_ceil(2 * rules.size() + 1)) {
  uint32_t rank = 0;
  for (const auto& [left, right, merged] : rules) {
    slots_[slot_of(left, right)] = {left, right, rank++, merged};
  }
}

size_t Merges::slot_of(TokenId left, TokenId right) const {
  const uint64_t pair = static_cast<uint64_t>(left) << 24 | static_cast<uint64_t>(right);
  const size_t mask = slots_.size() - 1;
  size_t slot = (pair * 0x9E3779B97F4A7C15 >> 36) & mask;
  while (slots_[slot].rank != kNone && (slots_[slot].left != left || slots_[slot].right != right)) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

size_t Merges::apply(std::span<TokenId> symbols) const {
  if (symbols.size() < 2) return symbols.size();
  if (symbols.size() >= kNone) {
    throw InputError("cannot tokenize an unbroken word of {} bytes", symbols.size());
  }
  // A thread keeps its workspace, but not one that a freak word has blown up.
  constexpr size_t kLongestKept = 1 << 14;
  thread_local Workspace kept;
  Workspace temporary;
  return apply(symbols, symbols.size() <= kLongestKept ? kept : temporary);
}

size_t Merges::apply(std::span<TokenId> symbols, Workspace& workspace) const {
  auto& links = workspace.links;
  auto& queue = workspace.queue;
  const auto size = static_cast<uint32_t>(symbols.size());
  const auto rank_pair_at = [&](uint32_t at) {
    auto& link = links[at];
    const Slot rule = link.next == size ? Slot{} : slots_[slot_of(symbols[at], symbols[link.next])];
    link.rank = rule.rank;
    link.merged = rule.merged;
    if (rule.rank == kNone) return;
    queue.push_back(uint64_t{rule.rank} << 32 | at);
    std::ranges::push_heap(queue, std::greater{});
  };

  links.resize(size);
  for (uint32_t at = 0; at < size; ++at) {
    links[at].previous = at - 1;
    links[at].next = at + 1;
    rank_pair_at(at);
  }
  while (!queue.empty()) {
    std::ranges::pop_heap(queue, std::greater{});
    const uint64_t best = queue.back();
    queue.pop_back();
    const auto at = static_cast<uint32_t>(best);
    auto& link = links[at];
    if (link.rank != best >> 32) continue;

    auto& absorbed = links[link.next];
    absorbed.rank = kNone;
    symbols[at] = link.merged;
    link.next = absorbed.next;
    if (link.next < size) links[link.next].previous = at;
    if (at > 0) rank_pair_at(link.previous);
    rank_pair_at(at);
  }

  size_t count = 0;
  for (uint32_t at = 0; at < size; at = links[at].next) symbols[count++] = symbols[at];
  return count;
}

}  // namespace endprompt::tokenization
