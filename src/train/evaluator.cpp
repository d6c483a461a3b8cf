#include "train/evaluator.h"

#include <cmath>

#include <spdlog/spdlog.h>

#include "endprompt/eval/own_text.h"

namespace endprompt {

Evaluator::Evaluator(eval::Probe probe, Tokenizer tokenizer, RunPaths run, const std::string& base)
    : probe_(std::move(probe)), tokenizer_(std::move(tokenizer)), run_(std::move(run)) {
  const Json all{base,           probe_.lengths,       probe_.depths,        probe_.samples,
                 probe_.sources, probe_.frame.opening, probe_.frame.handover};
  id_ = Hasher().add(all.dump()).digest();
  probe_.by_position = !probe_.sources.empty();  // The base's own passages are short.
}

bool Evaluator::owns_folder() const {
  return fs::exists(run_.probe()) && read_json(run_.probe())["id"] == id_;
}

bool Evaluator::has_measured(distributed::Job& job, int64_t step) const {
  // A finished run in format 1 has its reports and no record of their probe.
  return !job.broadcast([&] {
               return fs::exists(report(step)) && (owns_folder() || !fs::exists(run_.probe()))
                          ? "yes"
                          : "";
             })
              .empty();
}

void Evaluator::begin(distributed::Job& job) {
  const Json own_text = Json::parse(job.broadcast([&] {
    if (owns_folder()) return read_json(run_.probe())["own_text"].dump();
    const fs::path folder = run_.probe().parent_path();
    make_folder(folder);
    fs::path earlier;
    for (int count = 1; earlier.empty() || fs::exists(earlier); ++count)
      earlier = folder / std::format("earlier-{}", count);
    for (const fs::path& file : std::vector<fs::path>(fs::directory_iterator(folder), {})) {
      if (!file.filename().native().starts_with("step-")) continue;
      if (fs::create_directory(earlier))
        spdlog::info("evaluations on other text or facts move to {}", earlier.string());
      fs::rename(file, earlier / file.filename());
    }
    write_json(run_.probe(), {{"id", id_}});
    return Json().dump();
  }));
  if (!own_text.is_null()) probe_.sources = {own_text.get<Tokens>()};
}

void Evaluator::measure(const infer::Engine& engine, distributed::Group& group, int64_t step) {
  distributed::Job& job = group.job();
  if (probe_.sources.empty()) {  // Sharded weights need every rank to take part.
    const Json text = eval::own_text(engine, tokenizer_, probe_.lengths.back(), probe_.seed);
    probe_.sources = {Json::parse(job.exchange(text.dump()).front()).get<Tokens>()};
    if (job.leads()) write_file(run_.probe(), Json{{"id", id_}, {"own_text", text}}.dump());
  }
  const eval::Report result = eval::measure(probe_, engine, tokenizer_, group);
  if (!job.leads()) return;
  eval::save(result, run_.evaluation(step));
  spdlog::info("eval at step {}: short-context loss {:.4f}, retrieval at {} tokens {:.0f}%", step,
               result.short_loss.value_or(NAN), result.retrieval.back().length,
               100 * result.retrieval.back().accuracy);
}

void Evaluator::log_outcome(int64_t step, int64_t base_window) const {
  if (fs::exists(report(0)))
    eval::BeforeAndAfter(read_json(report(0)), read_json(report(step)), base_window).log();
}

}  // namespace endprompt
