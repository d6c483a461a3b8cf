#include <ostream>

#include "commands/comparing.h"
#include "commands/placement.h"

namespace endprompt {
namespace {

void show_result(const EvalOptions& options, const Json& document, const std::string& table,
                 const eval::Report& report, std::ostream& out) {
  out << (options.json ? document.dump() + '\n' : table);
  if (options.out.empty()) return;
  write_file(fs::path(options.out) / "eval.svg", to_svg(report));
  write_json(fs::path(options.out) / "eval.json", document);
}

void evaluate_alone(const EvalOptions& options, std::ostream& out) {
  const StoredModel stored(options.model);
  const Tokenizer tokenizer = stored.tokenizer();
  const infer::Placement place = placement_for(options, stored.architecture());
  const eval::Probe probe = probe_of(options, stored, tokenizer);
  place.require_room(probe.lengths.back(), "--lengths");
  const eval::Report report =
      eval::measure(probe, infer::LoadedModel(*stored.weights(), place).engine, tokenizer);
  show_result(options, to_json(report), to_table(report), report, out);
}

void require_drift_within(std::optional<double> limit, double kl, const char* where) {
  if (!limit || kl <= *limit) return;
  throw std::runtime_error(std::format(
      "the drift on {} is {:.3g} nats a token, over --max-drift {:g}", where, kl, *limit));
}

}  // namespace

void evaluate(const EvalOptions& options, std::ostream& out) {
  if (!options.out.empty()) make_folder(options.out);
  if (options.baseline.empty()) return evaluate_alone(options, out);
  const auto [comparison, manners] = compare_with_baseline(options);
  Json document = to_json(comparison);
  if (manners) document["chat"] = to_json(*manners);
  show_result(options, document, to_table(comparison) + (manners ? to_table(*manners) : ""),
              comparison.model, out);
  if (manners) require_drift_within(options.max_drift, manners->kl, "the assistant's turns");
  require_drift_within(options.max_drift, comparison.kl, "short text");
}

}  // namespace endprompt
