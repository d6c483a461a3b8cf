#include "endprompt/eval/comparison.h"

#include <cmath>
#include <format>

namespace endprompt::eval {
namespace {

const Report::Retrieval* retrieval_at(const Report& report, int64_t length) {
  const auto row = std::ranges::find(report.retrieval, length, &Report::Retrieval::length);
  return row == report.retrieval.end() ? nullptr : &*row;
}

std::string cells(const Report::Retrieval* row) {
  if (row == nullptr) return "";
  return std::format("{:>9.0f}% ±{:<3.0f}{:>12.3f}", 100 * row->accuracy,
                     100 * row->standard_error(), row->answer_loss);
}

}  // namespace

std::optional<Comparison::Share> Comparison::share() const {
  const Report::Retrieval& own = *retrieval_at(base, base_window);
  const Report::Retrieval& far = model.retrieval.back();
  if (own.accuracy == 0) return std::nullopt;
  const double ratio = far.accuracy / own.accuracy;
  return Share{ratio,
               std::hypot(far.standard_error(), ratio * own.standard_error()) / own.accuracy};
}

Baseline::Baseline(Probe probe, const infer::Engine& base, const Tokenizer& tokenizer,
                   Beyond beyond)
    : probe_(std::move(probe)),
      tokenizer_(tokenizer),
      window_(base.decoder().architecture().reach()),
      drift_(base, probe_.short_texts(tokenizer.bos())) {
  Probe own = probe_;
  own.add_length(window_);
  if (beyond == Beyond::kOneSample) own.thorough_up_to = window_;
  report_ = measure(own, base, tokenizer);
}

Comparison Baseline::compare(const infer::Engine& model) const {
  return {report_, measure(probe_, model, tokenizer_), window_, drift_.of(model)};
}

Json to_json(const Comparison& comparison) {
  Json document = to_json(comparison.model);
  document["baseline"] = to_json(comparison.base);
  document["baseline"]["window"] = comparison.base_window;
  const auto share = comparison.share();
  document["share"] = share ? Json(share->value) : Json();
  document["share_standard_error"] = share ? Json(share->standard_error) : Json();
  document["drift"] = {{"kl", comparison.kl}, {"loss", comparison.loss_rise()}};
  return document;
}

std::string to_table(const Comparison& comparison) {
  const auto& [base, model, base_window, kl] = comparison;
  std::string table = std::format("{:>8}{:>15}{:>12}{:>15}{:>12}\n", "length", "base finds",
                                  "answer loss", "model finds", "answer loss");
  for (const Report::Retrieval& row : base.retrieval) {
    table += std::format("{:>8}{}{}\n", length_label(row.length), cells(&row),
                         cells(retrieval_at(model, row.length)));
  }
  const Report::Retrieval& far = model.retrieval.back();
  const auto share = comparison.share();
  table += share ? std::format(
                       "\nShare: {:.0f}% ±{:.0f}, from {} questions at {} against the base at {}\n",
                       100 * share->value, 100 * share->standard_error, far.questions,
                       length_label(far.length), length_label(base_window))
                 : "\nShare: none, as the base finds nothing in its own window\n";
  if (share && far.length <= base_window)
    table += "That length is within the base's window, so it does not test a longer one\n";
  return table +
         std::format("Drift on texts of {} tokens: KL {:.3f}; loss {:.3f} -> {:.3f} ({:+.3f})\n",
                     model.short_length, kl, base.short_loss.value_or(NAN),
                     model.short_loss.value_or(NAN), comparison.loss_rise());
}

}  // namespace endprompt::eval
