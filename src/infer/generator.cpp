#include "endprompt/infer/generator.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <list>
#include <map>

#include <spdlog/stopwatch.h>

#include "endprompt/base/random.h"
#include "endprompt/ops/buffers.h"

namespace endprompt::infer {
namespace {

struct Sequence {
  int64_t index;
  Request request;
  KvCache cache;
  Completion completion = {};

  bool finished() const {
    return completion.stopped || std::ssize(completion.tokens) >= request.max_new_tokens;
  }

  void append(TokenId token, const Tokenizer& tokenizer) {
    completion.stopped = std::ranges::count(request.stop_tokens, token) > 0;
    completion.tokens.push_back(token);
    if (!finished() && request.stop_texts.empty()) return;
    const auto spoken =
        std::span(completion.tokens).first(completion.tokens.size() - (completion.stopped ? 1 : 0));
    std::string& text = completion.text = tokenizer.decode(spoken, /*keep_special=*/false);
    size_t cut = std::string::npos;
    for (const std::string& stop : request.stop_texts) cut = std::min(cut, text.find(stop));
    if (cut == std::string::npos) return;
    text.resize(cut);
    completion.stopped = true;
  }
};

/// Gives each sequence a token from its row of `logits`.
void choose(const at::Tensor& logits, std::span<Sequence* const> sequences,
            const Tokenizer& tokenizer) {
  for (int64_t row = 0; const Sequence* sequence : sequences) {
    if (std::ssize(sequence->completion.tokens) < sequence->request.min_new_tokens) {
      for (const TokenId token : sequence->request.stop_tokens) logits[row][token].fill_(-INFINITY);
    }
    ++row;
  }
  const auto [best, tokens] = logits.max(1);
  for (int64_t row = 0; row < std::ssize(sequences); ++row) {
    const Request& request = sequences[row]->request;
    if (request.sampling.temperature == 0) continue;
    Random random(Purpose::kSampling,
                  {request.seed, std::ssize(sequences[row]->completion.tokens)});
    tokens.narrow(0, row, 1).copy_(
        sample(logits.narrow(0, row, 1), request.sampling, {float(random.fraction())}));
  }
  const std::vector<int64_t> chosen = ops::download<int64_t>(tokens.masked_fill(best.isnan(), -1));
  for (size_t row = 0; row < sequences.size(); ++row) {
    if (chosen[row] < 0)
      throw std::runtime_error(sequences[row]->request.origin + ": the model's logits are NaN");
    sequences[row]->append(static_cast<TokenId>(chosen[row]), tokenizer);
  }
}

/// The memory that the live sequences' caches share.
class CacheSpace {
 public:
  CacheSpace(const Engine& engine, int64_t most_rows) : engine_(engine), most_rows_(most_rows) {}

  /// A cache for the first of `waiting`, if there is room. There always is once none is `live`.
  std::optional<KvCache> take(const std::list<Sequence>& live, const std::deque<Request>& waiting) {
    const int64_t size = waiting.front().most_tokens();
    std::vector<Range> taken;
    int64_t demand = 0;
    for (const Sequence& sequence : live)
      demand += taken.emplace_back(sequence.cache.rows()).size();
    for (const Request& request : waiting) demand += request.most_tokens();
    const auto within_limit = [&](int64_t rows) {
      return std::max(size, std::min(rows, most_rows_));
    };
    if (!whole_ || whole_->rows().size() < within_limit(demand)) {
      // Growing by copying would need room for both, so the live sequences finish first.
      if (!live.empty()) return std::nullopt;
      whole_.reset();
      whole_ = engine_.new_cache(within_limit(demand + demand / 4));
    }

    std::ranges::sort(taken, {}, &Range::begin);
    taken.push_back({whole_->rows().end, whole_->rows().end});
    for (int64_t begin = 0; const Range next : taken) {
      if (begin + size <= next.begin) return whole_->part({begin, begin + size});
      begin = next.end;
    }
    return std::nullopt;
  }

 private:
  const Engine& engine_;
  int64_t most_rows_;
  std::optional<KvCache> whole_;
};

template <typename Work>
void timed(Throughput& throughput, int64_t tokens, Work work) {
  const spdlog::stopwatch stopwatch;
  work();
  throughput.seconds += stopwatch.elapsed().count();
  throughput.tokens += tokens;
}

}  // namespace

GenerationSpeed generate(const Engine& engine, const Tokenizer& tokenizer, BatchLimits limits,
                         const Client& client) {
  std::list<Sequence> live;
  std::map<int64_t, Completion> finished;
  GenerationSpeed speed;
  int64_t admitted = 0;
  int64_t emitted = 0;
  std::deque<Request> waiting;
  CacheSpace space(engine, limits.cached_tokens);

  const auto retire = [&] {
    live.remove_if([&](Sequence& sequence) {
      if (client.watch) client.watch(sequence.completion.tokens);
      if (!sequence.finished()) return false;
      sequence.completion.id = sequence.request.id;
      finished[sequence.index] = std::move(sequence.completion);
      return true;
    });
    while (const auto ready = finished.extract(emitted)) {
      client.emit(ready.mapped());
      ++emitted;
    }
  };
  const auto admit = [&] {
    while (std::ssize(live) + std::ssize(waiting) < limits.sequences) {
      std::optional<Request> request = client.next(/*wait=*/live.empty() && waiting.empty());
      if (!request) break;
      waiting.push_back(std::move(*request));
    }
    std::optional<KvCache> cache = waiting.empty() ? std::nullopt : space.take(live, waiting);
    if (!cache) return false;

    Sequence& sequence =
        live.emplace_back(Sequence{admitted++, std::move(waiting.front()), std::move(*cache)});
    waiting.pop_front();
    if (sequence.finished()) return true;
    const Tokens& prompt = sequence.request.prompt;
    timed(speed.prefill, std::ssize(prompt), [&] {
      choose(engine.prefill(sequence.cache, prompt), std::array{&sequence}, tokenizer);
    });
    return true;
  };

  while (true) {
    while (admit()) retire();
    if (live.empty()) return speed;
    std::vector<Sequence*> sequences;
    std::vector<KvCache*> caches;
    Tokens latest;
    for (Sequence& sequence : live) {
      sequences.push_back(&sequence);
      caches.push_back(&sequence.cache);
      latest.push_back(sequence.completion.tokens.back());
    }
    timed(speed.decoding, std::ssize(latest),
          [&] { choose(engine.decode(caches, latest), sequences, tokenizer); });
    retire();
  }
}

}  // namespace endprompt::infer
