#include <algorithm>
#include <format>
#include <ostream>

#include "commands/preview.h"
#include "endprompt/base/text.h"
#include "endprompt/commands/commands.h"
#include "endprompt/data/coverage.h"
#include "endprompt/model/rotary.h"
#include "endprompt/plan/open_dataset.h"
#include "endprompt/plan/recipe.h"
#include "endprompt/store/stored_model.h"

namespace endprompt {
namespace {

/// Quoted and escaped; of a long text, only the two ends.
std::string show(const Tokenizer& tokenizer, std::span<const TokenId> tokens) {
  constexpr size_t kEnd = 16;
  const auto quote = [&](std::span<const TokenId> part) {
    return Json(tokenizer.decode(part)).dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  if (tokens.size() <= 2 * kEnd) return quote(tokens);
  return quote(tokens.first(kEnd)) + " ... " + quote(tokens.last(kEnd));
}

/// A line for each run of consecutive positions with one loss weight. The first token, which
/// nothing predicts, goes with those after it.
void print_segments(const Sample& sample, const Tokenizer& tokenizer, std::ostream& out) {
  const auto& positions = sample.position_ids;
  const auto& weights = sample.loss_weights;
  for (size_t begin = 0, end = 0; begin < positions.size(); begin = end) {
    for (end = begin + 1; end < positions.size() && positions[end] == positions[end - 1] + 1 &&
                          (end == 1 || weights[end] == weights[end - 1]);) {
      ++end;
    }
    std::print(out, "  positions {}..{}, weight {:g}: {}\n", positions[begin], positions[end - 1],
               weights[end - 1],
               show(tokenizer, std::span(sample.input_ids).subspan(begin, end - begin)));
  }
}

void print_json(const Sample& sample, bool packed, std::ostream& out) {
  std::print(out, R"({{"input_ids":[{}],"position_ids":[{}],"loss_weights":[{}])",
             join(sample.input_ids, ","), join(sample.position_ids, ","),
             join(sample.loss_weights, ","));
  if (packed || !sample.boundaries.empty())
    std::print(out, R"(,"boundaries":[{}])", join(sample.boundaries, ","));
  if (!sample.documents.empty()) {
    std::print(out, R"(,"documents":[{}],"amplification":{})", join(sample.documents, ","),
               sample.amplification);
  }
  out << "}\n";
}

Coverage coverage_of(const RunSpec& spec, const Dataset& dataset, int64_t samples) {
  constexpr int64_t kMostTokens = int64_t{1} << 23;
  const int64_t length = dataset.settings().sequence_length;
  Coverage coverage(spec.extended.window, {length, spec.data.positions.attention_groups});
  const int64_t count = std::min({samples, ceil_div(kMostTokens, length), int64_t{4096}});
  for (int64_t index = 0; index < count; ++index) coverage.add(dataset.sample(index));
  return coverage;
}

void print_gap(Range gap, const hf::Architecture& model, std::ostream& out) {
  // No token is predicted from the very last position, so one distance is always missing.
  std::print(
      out, "{}\n",
      gap.size() <= 1
          ? "no gap: every distance is trained"
          : std::format("widest gap: distances {} to {} get none ({:.1f}% of the window)",
                        gap.begin, gap.end - 1, 100 * double(gap.size()) / double(model.window)));
}

/// A score is a sum of sinusoids in distance, so by Bernstein's inequality its slope is at most the
/// highest frequency times its largest magnitude.
void print_smoothness_bound(const hf::Architecture& model, std::ostream& out) {
  const double slope = Rotary(model.rope, model.head_dim, c10::kCPU).highest_frequency();
  std::print(out,
             "smoothness bound: from one distance to the next, an attention score changes by at "
             "most {:.4g} of its largest magnitude\n",
             slope);
}

}  // namespace

void inspect(const Config& given, const InspectOptions& options, std::ostream& out) {
  constexpr int64_t kShownByDefault = 3;
  const StoredModel base(given.model, hf::Need::kTokenizer);
  const Config config = completed_for(given, base);
  const RunSpec spec =
      resolve_run(config, base.architecture(), run_to_resume(config), default_cache_folder());
  const hf::Architecture& model = spec.extended;
  const Tokenizer tokenizer = base.tokenizer(spec.tokenizer_options());
  const Dataset dataset = open_dataset(spec, tokenizer);
  const StepSchedule schedule = spec.schedule(dataset.samples_per_epoch());
  const int64_t shown =
      std::min(schedule.samples(),
               options.samples.value_or(options.json ? schedule.samples() : kShownByDefault));
  std::optional<Coverage> coverage;
  if (!options.json || !options.svg.empty())
    coverage = coverage_of(spec, dataset, schedule.samples());
  if (!options.svg.empty()) write_file(options.svg, coverage.value().to_svg());

  if (options.json) {
    for (int64_t index = 0; index < shown && out; ++index)
      print_json(dataset.sample(index), spec.data.positions.method == Method::kSft, out);
    return;
  }
  std::print(out, "{} steps, {} samples, {} tokens; window {} with RoPE {}\n", schedule.steps(),
             schedule.samples(), schedule.samples() * dataset.settings().sequence_length,
             model.window, describe(model.rope));
  for (int64_t index = 0; index < shown; ++index) {
    std::print(out, "\nsample {}\n", index);
    print_segments(dataset.sample(index), tokenizer, out);
  }
  out << '\n' << coverage.value().to_text();
  print_gap(coverage.value().widest_gap(), model, out);
  print_smoothness_bound(model, out);
}

}  // namespace endprompt
