#include "endprompt/eval/own_text.h"

#include <array>
#include <ranges>

#include <spdlog/spdlog.h>

#include "endprompt/base/random.h"
#include "endprompt/infer/sampling.h"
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

}  // namespace

Tokens own_text(const infer::Engine& engine, const Tokenizer& tokenizer, int64_t count,
                int64_t seed) {
  const int64_t length = std::min<int64_t>(512, engine.decoder().architecture().reach() / 2);
  const int64_t passages = std::min<int64_t>(ceil_div(count, length), 2 * kOpenings.size());
  spdlog::info("no text was given to measure on, so the base model writes {} tokens",
               passages * length);
  std::vector<Tokens> texts;
  int64_t room = 0;
  for (int64_t i = 0; i < passages; ++i) {
    Tokens& text = texts.emplace_back();
    if (const auto bos = tokenizer.bos()) text.push_back(*bos);
    text.append_range(tokenizer.encode(kOpenings.at(i % kOpenings.size())));
    room = std::max(room, std::ssize(text) + length);
  }
  const infer::KvCache whole = engine.new_cache(passages * room);
  std::vector<infer::KvCache> caches;
  Tokens latest;
  for (const auto& [i, text] : std::views::enumerate(texts)) {
    engine.prefill(caches.emplace_back(whole.part({i * room, (i + 1) * room})),
                   std::span(text).first(text.size() - 1));
    latest.push_back(text.back());
  }
  const std::vector<infer::KvCache*> live{
      std::from_range,
      caches | std::views::transform([](infer::KvCache& cache) { return &cache; })};
  Random random(Purpose::kSampling, {seed});
  for (int64_t step = 0; step < length; ++step) {
    const at::Tensor logits = engine.decode(live, latest);
    for (const auto end : {tokenizer.eos(), tokenizer.end_of_text()}) {
      if (end && *end < logits.size(1)) logits.select(1, *end).fill_(-INFINITY);
    }
    std::vector<float> draws(passages);
    std::ranges::generate(draws, [&] { return static_cast<float>(random.fraction()); });
    latest = ops::download<TokenId>(infer::sample(logits, {.temperature = 1}, draws).to(at::kInt));
    for (auto [text, token] : std::views::zip(texts, latest)) text.push_back(token);
  }
  for (Tokens& text : texts) text.resize(length);
  return {std::from_range, texts | std::views::join};
}

}  // namespace endprompt::eval
