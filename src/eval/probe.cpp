#include "endprompt/eval/probe.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <numeric>
#include <ranges>

#include <spdlog/spdlog.h>

#include "endprompt/base/progress.h"
#include "endprompt/data/position_plan.h"
#include "endprompt/eval/exam.h"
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

  Report::Retrieval retrieval(int64_t length) const {
    const int64_t samples = length <= probe_.thorough_up_to ? probe_.samples : 1;
    const std::vector<Prompt> exam = make_exam(tokenizer_, probe_.text(), probe_.frame,
                                               {length, samples, probe_.depths}, probe_.seed);
    Sums asked(probe_.depths);
    for (const Prompt& prompt : exam) {
      for (const Prompt::Question& question : prompt.questions) ++asked[question.depth];
    }
    const double questions = std::reduce(asked.begin(), asked.end());
    spdlog::info("eval: {} questions at {} tokens", questions, length);
    // The right answers at each depth, and then the loss.
    const Sums totals = sum(std::ssize(exam), probe_.depths + 1, [&](int64_t task, Sums& sums) {
      for (const auto [question, given] :
           std::views::zip(exam[task].questions, mark(engine_, exam[task]))) {
        sums[question.depth] += given.right ? 1 : 0;
        sums.back() += given.loss;
      }
    });
    return {length,
            std::llround(questions),
            std::reduce(totals.begin(), totals.end() - 1) / questions,
            {std::from_range, std::views::zip_transform(std::divides(), totals, asked)},
            totals.back() / questions};
  }

  /// The mean loss in each span of positions, over texts that are as long as the last span reaches.
  Sums losses(const std::vector<Range>& spans) const {
    const std::vector<Tokens> texts = probe_.texts(spans.back().end, tokenizer_.bos());
    spdlog::info("eval: loss on {} texts of {} tokens", texts.size(), spans.back().end);
    return sum(std::ssize(texts), std::ssize(spans), [&](int64_t task, Sums& sums) {
      const infer::Scores scores = engine_.score(texts[task], 1);
      for (size_t i = 0; i < spans.size(); ++i) {
        sums[i] += mean_of(std::span(scores.losses).subspan(spans[i].begin - 1, spans[i].size())) /
                   double(texts.size());
      }
    });
  }

 private:
  /// Shares tasks of equal length among the ranks. One that has none left repeats a task and drops
  /// the result, because sharded weights are gathered by all ranks together.
  template <typename Task>
  Sums sum(int64_t tasks, int64_t width, Task task) const {
    const distributed::Job& job = group_.job();
    Sums sums(width);
    Sums dropped(width);
    ProgressLine line(/*log_interval=*/std::chrono::seconds(10),
                      /*silence=*/std::chrono::seconds(10));
    for (int64_t index = job.rank(); index < round_up(tasks, job.size()); index += job.size()) {
      line.show(double(index) / double(tasks), std::format("eval: {} of {} done", index, tasks));
      task(index % tasks, index < tasks ? sums : dropped);
    }
    const at::Tensor total = ops::upload(sums, group_.device());
    group_.sum(total);
    return ops::download<double>(total);
  }

  const Probe& probe_;
  const infer::Engine& engine_;
  const Tokenizer& tokenizer_;
  distributed::Group& group_;
};

}  // namespace

std::vector<Tokens> Probe::texts(int64_t length, std::optional<TokenId> bos) const {
  std::vector<Tokens> usable = sources;
  std::erase_if(usable, [&](const Tokens& source) { return std::ssize(source) < length; });
  if (usable.empty()) usable = {text()};
  std::vector<Tokens> all;
  for (const Tokens& source : usable) {
    const int64_t count =
        std::min(ceil_div(samples, std::ssize(usable)), std::ssize(source) / length);
    for (int64_t i = 0; i < count; ++i)
      all.push_back(
          opening(bos, std::span(source).subspan(i * (std::ssize(source) / count)), length));
  }
  return all;
}

std::vector<Tokens> Probe::short_texts(std::optional<TokenId> bos) const {
  return texts(std::min(short_length, std::ssize(std::ranges::min(sources, {}, &Tokens::size))),
               bos);
}

void Probe::add_length(int64_t length) {
  if (!std::ranges::contains(lengths, length))
    lengths.insert(std::ranges::lower_bound(lengths, length), length);
}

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
  for (const int64_t length : probe.lengths) report.retrieval.push_back(prober.retrieval(length));
  if (probe.sources.empty()) return report;

  report.short_length = std::ssize(probe.short_texts(tokenizer.bos()).front());
  report.short_loss = prober.losses({{1, report.short_length}}).front();
  if (!probe.by_position) return report;
  const int64_t reach = std::min(probe.lengths.back(), std::ssize(probe.text()));
  std::vector<Range> spans{{1, std::min<int64_t>(512, reach)}};
  while (spans.back().end < reach)
    spans.push_back({spans.back().end, std::min(2 * spans.back().end, reach)});
  const Sums losses = prober.losses(spans);
  for (size_t i = 0; i < spans.size(); ++i)
    report.loss_by_position.push_back({spans[i], losses[i]});
  return report;
}

Report measure(const Probe& probe, const infer::Engine& engine, const Tokenizer& tokenizer) {
  Report report;
  distributed::Job::run({}, /*timeout_seconds=*/0, [&](distributed::Job& job) {
    distributed::Group alone(job, engine.decoder().device());
    report = measure(probe, engine, tokenizer, alone);
  });
  return report;
}

}  // namespace endprompt::eval
