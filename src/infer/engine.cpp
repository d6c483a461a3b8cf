#include "endprompt/infer/engine.h"

#include <functional>
#include <ranges>

#include <ATen/ops/cat.h>

#include "endprompt/ops/buffers.h"
#include "endprompt/plan/inference_memory.h"

namespace endprompt::infer {

Engine::Engine(const Decoder& decoder, Parameters& parameters, c10::ScalarType dtype)
    : decoder_(decoder),
      parameters_(parameters),
      options_(at::TensorOptions(dtype).device(decoder.device())) {}

Engine::Output Engine::forward(std::span<const TokenId> tokens,
                               const std::vector<int64_t>& positions, const Attend& attend) const {
  Pass pass = decoder_.begin(ops::upload(positions, decoder_.device()), 1);
  pass.attend = [&](int64_t block, const ops::Qkv& next) {
    return ops::Attended{{attend(block, next)}};
  };
  const at::Tensor ids =
      ops::upload(std::vector<int64_t>(tokens.begin(), tokens.end()), decoder_.device());
  Residual stream = decoder_.forward(parameters_, ids, pass);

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
  const int64_t most = prefill_chunk_tokens(decoder_.device().is_cuda());
  for (int64_t begin = 0; begin < std::ssize(tokens); begin += most) {
    const Range range{begin, std::min(begin + most, std::ssize(tokens))};
    std::vector<int64_t> own(range.size());
    for (int64_t i = 0; i < range.size(); ++i)
      own[i] = positions.empty() ? cache.length() + i : positions[begin + i];
    const Output output = forward(tokens.subspan(begin, range.size()), own,
                                  std::bind_front(&KvCache::attend, &cache));
    cache.advance(range.size());
    visit(range, output);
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
  const KvCache::Step step(caches);
  const Output output =
      forward(tokens, {std::from_range, caches | std::views::transform(&KvCache::length)},
              std::bind_front(&KvCache::Step::attend, &step));
  for (KvCache* cache : caches) cache->advance(1);
  return logits(output, {0, std::ssize(tokens)});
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
