#include "endprompt/eval/probe.h"

#include <algorithm>
#include <numeric>

#include <spdlog/spdlog.h>

#include "endprompt/data/position_plan.h"
#include "endprompt/eval/needle.h"
#include "endprompt/ops/buffers.h"

namespace endprompt::eval {
namespace {

using Sums = std::vector<double>;

double mean_of(std::span<const float> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / double(values.size());
}

class Prober {
 public:
  Prober(const Probe& probe, const infer::Engine& engine, const Tokenizer& tokenizer,
         distributed::Group& group)
      : probe_(probe), engine_(engine), tokenizer_(tokenizer), group_(group) {}

  Report::Retrieval retrieval(int64_t length, const std::vector<double>& depths) const {
    spdlog::info("eval: {} needles at length {}", probe_.depths * probe_.samples, length);
    Sums means =
        average(probe_.depths * probe_.samples, probe_.depths + 1, [&](int64_t task, Sums& sums) {
          const int64_t depth = task / probe_.samples;
          const NeedleSample sample =
              make_needle_sample(tokenizer_, probe_.text, length, depths[depth],
                                 Random(Purpose::kNeedle, {probe_.seed, length, task}));
          // If each token of the answer is the first choice, greedy decoding would have given it.
          const infer::Scores scores = engine_.score(sample.tokens, sample.answer_start);
          sums[depth] += double(std::ranges::min(scores.greedy) * probe_.depths);
          sums.back() += mean_of(scores.losses);
        });
    return {length, {means.begin(), means.end() - 1}, means.back()};
  }

  /// The mean loss in each span of positions, over texts that are as long as the last span reaches.
  Sums losses(const std::vector<Range>& spans) const {
    const int64_t length = spans.back().end;
    const int64_t texts = std::min(probe_.samples, std::ssize(probe_.text) / length);
    spdlog::info("eval: loss on {} texts of {} tokens", texts, length);
    return average(texts, std::ssize(spans), [&](int64_t task, Sums& sums) {
      const auto window =
          std::span(probe_.text).subspan(task * (std::ssize(probe_.text) / texts), length);
      const infer::Scores scores = engine_.score(opening(tokenizer_.bos(), window, length), 1);
      for (size_t i = 0; i < spans.size(); ++i) {
        sums[i] += mean_of(std::span(scores.losses).subspan(spans[i].begin - 1, spans[i].size()));
      }
    });
  }

 private:
  /// Shares tasks of equal length among the ranks. One that has none left repeats a task and drops
  /// the result, because sharded weights are gathered by all ranks together.
  template <typename Task>
  Sums average(int64_t tasks, int64_t width, Task task) const {
    const distributed::Job& job = group_.job();
    Sums sums(width);
    Sums dropped(width);
    for (int64_t index = job.rank(); index < round_up(tasks, job.size()); index += job.size()) {
      task(index % tasks, index < tasks ? sums : dropped);
    }
    const at::Tensor total = ops::upload(sums, group_.device());
    group_.sum(total);
    return ops::download<double>(total.div(tasks));
  }

  const Probe& probe_;
  const infer::Engine& engine_;
  const Tokenizer& tokenizer_;
  distributed::Group& group_;
};

}  // namespace

std::vector<int64_t> default_lengths(int64_t window) {
  std::vector<int64_t> lengths{window};
  while (lengths.front() / 2 >= 4096) lengths.insert(lengths.begin(), lengths.front() / 2);
  return lengths;
}

Report measure(const Probe& probe, const infer::Engine& engine, const Tokenizer& tokenizer,
               distributed::Group& group) {
  const Prober prober(probe, engine, tokenizer, group);
  Report report{.samples = probe.samples};
  for (int64_t i = 0; i < probe.depths; ++i) {
    report.depths.push_back(probe.depths == 1 ? 0.5 : double(i) / double(probe.depths - 1));
  }
  for (const int64_t length : probe.lengths)
    report.retrieval.push_back(prober.retrieval(length, report.depths));
  if (probe.text.size() < 2) return report;

  report.short_length = std::min(probe.short_length, std::ssize(probe.text));
  report.short_loss = prober.losses({{1, report.short_length}}).front();
  const int64_t reach = std::min(probe.lengths.back(), std::ssize(probe.text));
  std::vector<Range> spans{{1, std::min<int64_t>(512, reach)}};
  while (spans.back().end < reach)
    spans.push_back({spans.back().end, std::min(2 * spans.back().end, reach)});
  const Sums losses = prober.losses(spans);
  for (size_t i = 0; i < spans.size(); ++i)
    report.loss_by_position.push_back({spans[i], losses[i]});
  return report;
}

}  // namespace endprompt::eval
