#include "endprompt/infer/engine.h"

#include <ranges>

#include <ATen/ops/cat.h>

#include "endprompt/ops/buffers.h"
#include "endprompt/plan/inference_memory.h"

namespace endprompt::infer {

KvCache::KvCache(const hf::Architecture& model, int64_t capacity, const at::TensorOptions& options)
    : entries_(ops::empty({model.blocks, 2, capacity, model.kv_heads, model.head_dim}, options)),
      sliding_windows_(model.sliding_windows) {}

at::Tensor KvCache::attend(int64_t block, const ops::Qkv& next) const {
  const int64_t count = next.q.size(1);
  const at::Tensor seen = entries_[block].narrow(1, 0, length_ + count);
  const at::Tensor keys = seen.narrow(0, 0, 1);
  const at::Tensor values = seen.narrow(0, 1, 1);
  keys.narrow(1, length_, count).copy_(next.k);
  values.narrow(1, length_, count).copy_(next.v);
  const int64_t window = sliding_windows_.empty() ? 0 : sliding_windows_[block];
  return window > 0 ? ops::sliding_attention({next.q, keys, values}, window)
                    : ops::cached_attention({next.q, keys, values});
}

Engine::Engine(const Decoder& decoder, Parameters& parameters, c10::ScalarType dtype)
    : decoder_(decoder),
      parameters_(parameters),
      options_(at::TensorOptions(dtype).device(decoder.device())) {}

int64_t Engine::cache_bytes(int64_t capacity) const {
  return kv_cache_elements(decoder_.architecture(), capacity) *
         static_cast<int64_t>(options_.dtype().itemsize());
}

Engine::Output Engine::advance(std::span<KvCache* const> caches, std::span<const TokenId> tokens,
                               std::vector<int64_t> positions) const {
  const int64_t each = std::ssize(tokens) / std::ssize(caches);
  for (int64_t i = std::ssize(positions); i < std::ssize(tokens); ++i)
    positions.push_back(caches[i / each]->length() + i % each);
  Pass pass = decoder_.begin(ops::upload(positions, decoder_.device()), std::ssize(caches));
  pass.attend = [&](int64_t block, const ops::Qkv& all) {
    std::vector<at::Tensor> outputs;
    outputs.reserve(caches.size());
    for (int64_t i = 0; i < std::ssize(caches); ++i) {
      outputs.push_back(caches[i]->attend(
          block, {all.q.narrow(0, i, 1), all.k.narrow(0, i, 1), all.v.narrow(0, i, 1)}));
    }
    return ops::Attended{{outputs.size() == 1 ? outputs.front() : at::cat(outputs)}};
  };
  const at::Tensor ids =
      ops::upload(std::vector<int64_t>(tokens.begin(), tokens.end()), decoder_.device());
  Residual stream = decoder_.forward(parameters_, ids, pass);
  for (KvCache* cache : caches) cache->advance(each);
  // The head is fetched whether or not it is needed, so that sharded ranks stay in step.
  return {std::move(stream), decoder_.head(parameters_)};
}

at::Tensor Engine::logits(const Output& output, Range rows) const {
  const auto part = [&](const at::Tensor& x) { return x.slice(0, rows.begin, rows.end); };
  return decoder_.logits(output.head, {part(output.stream.latest), part(output.stream.earlier)});
}

template <typename Visit>
void Engine::each_chunk(KvCache& cache, std::span<const TokenId> tokens,
                        std::span<const int64_t> positions, Visit visit) const {
  const int64_t chunks =
      ceil_div(std::ssize(tokens), prefill_chunk_tokens(decoder_.device().is_cuda()));
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    const Range range = Range{0, std::ssize(tokens)}.piece(chunk, chunks);
    const auto own = positions | std::views::drop(range.begin) | std::views::take(range.size());
    visit(range, advance(std::array{&cache}, tokens.subspan(range.begin, range.size()),
                         {std::from_range, own}));
  }
}

at::Tensor Engine::prefill(KvCache& cache, std::span<const TokenId> prompt) const {
  at::Tensor result;
  each_chunk(cache, prompt, {}, [&](Range range, const Output& output) {
    if (range.end == std::ssize(prompt)) result = logits(output, {range.size() - 1, range.size()});
  });
  return result;
}

at::Tensor Engine::decode(std::span<KvCache* const> caches, std::span<const TokenId> tokens) const {
  return logits(advance(caches, tokens), {0, std::ssize(tokens)});
}

Scores Engine::score(std::span<const TokenId> tokens, int64_t first,
                     std::span<const int64_t> positions) const {
  KvCache cache = new_cache(std::ssize(tokens));
  const at::Tensor next =
      ops::upload(std::vector<int64_t>(tokens.begin() + 1, tokens.end()), decoder_.device());
  std::vector<at::Tensor> losses;
  std::vector<at::Tensor> choices;
  each_chunk(
      cache, tokens.first(tokens.size() - 1), positions, [&](Range chunk, const Output& output) {
        for (int64_t begin = std::max(chunk.begin, first - 1); begin < chunk.end;
             begin += kScoredLogitRows) {
          const int64_t end = std::min(begin + kScoredLogitRows, chunk.end);
          const at::Tensor log_probabilities =
              logits(output, {begin - chunk.begin, end - chunk.begin}).log_softmax(1, at::kFloat);
          const at::Tensor targets = next.slice(0, begin, end);
          losses.push_back(log_probabilities.gather(1, targets.unsqueeze(1)).squeeze(1).neg());
          choices.push_back(log_probabilities.argmax(1)
                                .masked_fill(losses.back().isfinite().logical_not(), -1)
                                .to(at::kInt));
        }
      });
  return {ops::download<float>(at::cat(losses)), ops::download<TokenId>(at::cat(choices))};
}

}  // namespace endprompt::infer
