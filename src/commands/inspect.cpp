#include <algorithm>

#include <fmt/format.h>
#include <fmt/ostream.h>

#include "endprompt/commands/commands.h"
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

}  // namespace

void inspect(Config config, std::optional<int64_t> count, bool as_json, std::ostream& out) {
  constexpr int64_t kShownByDefault = 3;
  const StoredModel base(config.model);
  const hf::Architecture model = extend(base.architecture(), config);
  const Dataset dataset = open_dataset(config, base);
  const Budget budget(config, dataset.samples_per_epoch());
  const int64_t shown =
      std::min(budget.samples(), count.value_or(as_json ? budget.samples() : kShownByDefault));

  if (as_json) {
    for (int64_t index = 0; index < shown && out; ++index) {
      const Sample sample = dataset.sample(index);
      fmt::print(out, "{{\"input_ids\":[{}],\"position_ids\":[{}],\"loss_weights\":[{}]}}\n",
                 fmt::join(sample.input_ids, ","), fmt::join(sample.position_ids, ","),
                 fmt::join(sample.loss_weights, ","));
    }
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
}

}  // namespace endprompt
