#include "endprompt/eval/own_text.h"

#include <array>
#include <ranges>

#include <spdlog/spdlog.h>

#include "endprompt/base/random.h"
#include "endprompt/ops/buffers.h"

namespace endprompt::eval {
namespace {

constexpr std::array kOpenings{"The history of",
                               "Once upon a time,",
                               "In this chapter, we",
                               "Scientists have found that",
                               "The city council",
                               "She opened the door and",
                               "This agreement is made between",
                               "To install the",
                               "The river rises in",
                               "Most people believe that",
                               "During the war,",
                               "A healthy diet",
                               "The company announced",
                               "def main(",
                               "When I was young,",
                               "The theorem states that"};

/// One token for each row of `logits`, at temperature 1.
Tokens sample(const at::Tensor& logits, Random& random) {
  std::vector<float> draws(logits.size(0));
  std::ranges::generate(draws, [&] { return static_cast<float>(random.fraction()); });
  const at::Tensor below = logits.softmax(1, at::kFloat).cumsum(1);
  const at::Tensor wanted =
      ops::upload(draws, logits.device()).unsqueeze(1).mul(below.slice(1, -1));
  return ops::download<TokenId>(below.lt(wanted).sum(1).to(at::kInt));
}

}  // namespace

Tokens own_text(const infer::Engine& engine, const Tokenizer& tokenizer, int64_t count,
                int64_t seed) {
  const int64_t length = std::min<int64_t>(512, engine.decoder().architecture().reach() / 2);
  const int64_t passages = std::min<int64_t>(ceil_div(count, length), 2 * kOpenings.size());
  spdlog::info("there is no --data, so the base model writes {} tokens of text", passages * length);
  std::vector<Tokens> texts;
  std::vector<infer::KvCache> caches;
  Tokens latest;
  for (int64_t i = 0; i < passages; ++i) {
    Tokens& text = texts.emplace_back();
    if (const auto bos = tokenizer.bos()) text.push_back(*bos);
    text.append_range(tokenizer.encode(kOpenings.at(i % kOpenings.size())));
    engine.prefill(caches.emplace_back(engine.new_cache(std::ssize(text) + length)),
                   std::span(text).first(text.size() - 1));
    latest.push_back(text.back());
  }
  const std::vector<infer::KvCache*> live{
      std::from_range,
      caches | std::views::transform([](infer::KvCache& cache) { return &cache; })};
  Random random(Purpose::kSampling, {seed});
  for (int64_t step = 0; step < length; ++step) {
    const at::Tensor logits = engine.decode(live, latest);
    if (const auto eos = tokenizer.eos(); eos && *eos < logits.size(1))
      logits.select(1, *eos).fill_(-INFINITY);
    latest = sample(logits, random);
    for (auto [text, token] : std::views::zip(texts, latest)) text.push_back(token);
  }
  for (Tokens& text : texts) text.resize(length);
  return {std::from_range, texts | std::views::join};
}

}  // namespace endprompt::eval
