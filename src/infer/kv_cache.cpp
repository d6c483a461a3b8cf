#include "endprompt/infer/kv_cache.h"

#include <algorithm>
#include <ranges>

#include "endprompt/ops/buffers.h"
#include "endprompt/plan/inference_memory.h"

namespace endprompt::infer {

KvCache::KvCache(const hf::Architecture& model, int64_t capacity, const at::TensorOptions& options)
    : entries_(ops::empty({model.blocks, 2, capacity, model.kv_heads, model.head_dim}, options)),
      sliding_windows_(model.sliding_windows),
      rows_{0, capacity} {}

KvCache KvCache::part(Range rows) const {
  TORCH_CHECK(rows.overlap(rows_).size() == rows.size());
  KvCache result = *this;
  result.rows_ = rows;
  result.length_ = 0;
  return result;
}

at::Tensor KvCache::attend(int64_t block, const ops::Qkv& next) const {
  const int64_t count = next.q.size(1);
  const at::Tensor seen =
      entries_[block].slice(1, rows_.begin, rows_.end).narrow(1, 0, length_ + count);
  const ops::Qkv all{next.q, seen.narrow(0, 0, 1), seen.narrow(0, 1, 1)};
  all.k.narrow(1, length_, count).copy_(next.k);
  all.v.narrow(1, length_, count).copy_(next.v);
  if (const int64_t window = sliding_window(block); window > 0)
    return ops::sliding_attention(all, window);
  const bool recurs = count == prefill_chunk_tokens(/*gpu=*/true) && length_ % count == 0;
  return recurs ? ops::chunk_attention(all) : ops::cached_attention(all);
}

KvCache::Step::Step(std::span<KvCache* const> parts) : any_(*parts.front()) {
  std::vector<int64_t> rows;
  for (const KvCache* part : parts) {
    TORCH_CHECK(part->entries_.is_same(any_.entries_) && part->length_ < part->rows_.size());
    rows.push_back(part->rows_.begin + part->length_);
  }
  new_rows_ = ops::upload(rows, any_.entries_.device());
  for (int64_t block = 0; block < any_.entries_.size(0); ++block) {
    const int64_t window = any_.sliding_window(block);
    if (visible_.contains(window)) continue;
    std::vector<Range> ranges;
    for (const auto [part, row] : std::views::zip(parts, rows))
      ranges.push_back({std::max(part->rows_.begin, window > 0 ? row + 1 - window : 0), row + 1});
    visible_.try_emplace(window, ranges, any_.entries_.device());
  }
}

at::Tensor KvCache::Step::attend(int64_t block, const ops::Qkv& next) const {
  const at::Tensor entries = any_.entries_[block];
  return ops::decoding_attention({next.q, entries.narrow(0, 0, 1).index_copy_(1, new_rows_, next.k),
                                  entries.narrow(0, 1, 1).index_copy_(1, new_rows_, next.v)},
                                 visible_.at(any_.sliding_window(block)));
}

}  // namespace endprompt::infer
