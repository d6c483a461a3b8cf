#include <algorithm>

#include <fmt/format.h>
#include <fmt/ostream.h>

#include "endprompt/commands/commands.h"
#include "endprompt/data/coverage.h"
#include "endprompt/model/rotary.h"
#include "endprompt/train/recipe.h"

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

/// A line for each run of consecutive positions with one loss weight.
void print_segments(const Sample& sample, const Tokenizer& tokenizer, std::ostream& out) {
  const auto& positions = sample.position_ids;
  const auto& weights = sample.loss_weights;
  for (size_t begin = 0, end = 0; begin < positions.size(); begin = end) {
    for (end = begin + 1; end < positions.size() && positions[end] == positions[end - 1] + 1 &&
                          (end == 1 || weights[end] == weights[end - 1]);) {
      ++end;
    }
    fmt::print(out, "  positions {}..{}, weight {:g}: {}\n", positions[begin], positions[end - 1],
               weights[end - 1],
               show(tokenizer, std::span(sample.input_ids).subspan(begin, end - begin)));
  }
}

void print_json(const Sample& sample, bool packed, std::ostream& out) {
  fmt::print(out,
             R"({{"input_ids":[{}],"position_ids":[{}],"loss_weights":[{}]{}}})"
             "\n",
             fmt::join(sample.input_ids, ","), fmt::join(sample.position_ids, ","),
             fmt::join(sample.loss_weights, ","),
             packed ? fmt::format(R"(,"boundaries":[{}])", fmt::join(sample.boundaries, ",")) : "");
}

Coverage coverage_of(const Config& config, const Dataset& dataset, const Budget& budget) {
  constexpr int64_t kMostTokens = int64_t{1} << 23;
  const int64_t length = dataset.settings().sequence_length;
  Coverage coverage(config.context.target_length, {length, config.context.attention_groups});
  const int64_t count = std::min({budget.samples(), ceil_div(kMostTokens, length), int64_t{4096}});
  for (int64_t index = 0; index < count; ++index) coverage.add(dataset.sample(index));
  return coverage;
}

/// A score is a sum of sinusoids in distance, so by Bernstein's inequality its slope is at most the
/// highest frequency times its largest magnitude.
void print_gap(Range gap, const hf::Architecture& model, std::ostream& out) {
  // No token is predicted from the very last position, so one distance is always missing.
  fmt::print(
      out, "{}\n",
      gap.size() <= 1
          ? "no gap: every distance is trained"
          : fmt::format("widest gap: distances {} to {} get none ({:.1f}% of the window)",
                        gap.begin, gap.end - 1, 100 * double(gap.size()) / double(model.window)));
  const double slope = Rotary(model.rope, model.head_dim, c10::kCPU).highest_frequency();
  fmt::print(out,
             "smoothness bound: from one distance to the next, an attention score changes by at "
             "most {:.4g} of its largest magnitude\n",
             slope);
}

}  // namespace

void inspect(Config config, const InspectOptions& options, std::ostream& out) {
  constexpr int64_t kShownByDefault = 3;
  const StoredModel base(config.model);
  const hf::Architecture model = extend(base.architecture(), config);
  const Dataset dataset = open_dataset(config, base);
  const Budget budget(config, dataset.samples_per_epoch());
  const int64_t shown =
      std::min(budget.samples(),
               options.samples.value_or(options.json ? budget.samples() : kShownByDefault));
  std::optional<Coverage> coverage;
  if (!options.json || !options.svg.empty()) coverage = coverage_of(config, dataset, budget);
  if (!options.svg.empty()) write_file(options.svg, coverage.value().to_svg());

  if (options.json) {
    for (int64_t index = 0; index < shown && out; ++index)
      print_json(dataset.sample(index), config.context.method == Method::kSft, out);
    return;
  }
  fmt::print(out, "{} steps, {} samples, {} tokens; window {} with RoPE {}\n", budget.steps(),
             budget.samples(), budget.samples() * dataset.settings().sequence_length, model.window,
             describe(model.rope));
  const Tokenizer tokenizer = base.tokenizer();
  for (int64_t index = 0; index < shown; ++index) {
    fmt::print(out, "\nsample {}\n", index);
    print_segments(dataset.sample(index), tokenizer, out);
  }
  out << '\n' << coverage.value().to_text();
  print_gap(coverage.value().widest_gap(), model, out);
}

}  // namespace endprompt
