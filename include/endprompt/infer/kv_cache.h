#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "endprompt/hf/architecture.h"
#include "endprompt/ops/attention.h"

namespace endprompt::infer {

/// One sequence's keys and values, with room for its whole length.
class KvCache {
 public:
  class Step;

  KvCache(const hf::Architecture& model, int64_t capacity, const at::TensorOptions& options);

  /// An empty cache in some `rows` of this one's memory. Such parts can decode together.
  KvCache part(Range rows) const;
  Range rows() const { return rows_; }

  int64_t length() const { return length_; }
  /// Stores a block's keys and values for the next tokens, and attends to all of them so far.
  at::Tensor attend(int64_t block, const ops::Qkv& next) const;
  /// Call when every block has seen those tokens.
  void advance(int64_t tokens) { length_ += tokens; }

 private:
  int64_t sliding_window(int64_t block) const {
    return sliding_windows_.empty() ? 0 : sliding_windows_[block];
  }

  at::Tensor entries_;  // [blocks, 2, all parts' rows, KV heads, head size]
  std::vector<int64_t> sliding_windows_;
  Range rows_;
  int64_t length_ = 0;
};

/// One more token for each of several parts of a cache, in launches that do not grow with their
/// number.
class KvCache::Step {
 public:
  explicit Step(std::span<KvCache* const> parts);

  /// As `KvCache::attend`, with the parts' tokens as one sample.
  at::Tensor attend(int64_t block, const ops::Qkv& next) const;

 private:
  const KvCache& any_;
  at::Tensor new_rows_;
  std::map<int64_t, ops::KeyRanges> visible_;  // By sliding window.
};

}  // namespace endprompt::infer
