// Every `context.method`, as docs/method.md defines it. The order of the random draws decides what
// a stored run trains on next, so it never changes.

#include "endprompt/data/position_plan.h"

#include <algorithm>
#include <ranges>
#include <stdexcept>

#include "endprompt/base/math.h"
#include "endprompt/data/stream.h"

namespace endprompt {
namespace {

using Text = std::span<const TokenId>;

/// Appends tokens at consecutive positions.
void append(Sample& sample, Text tokens, int64_t position, double weight = 1) {
  for (const TokenId token : tokens) {
    sample.loss_weights.push_back(sample.input_ids.empty() ? 0 : weight);
    sample.input_ids.push_back(token);
    sample.position_ids.push_back(position++);
  }
}

/// `length` tokens at positions from 0.
Sample contiguous(const PlanSettings& settings, Text window, int64_t length) {
  Sample sample;
  append(sample, opening(settings.bos, window, length), 0);
  return sample;
}

/// PoSE: `length` tokens in two chunks, with up to L - N positions skipped between them.
Sample skipping(const PlanSettings& settings, Text window, int64_t length, Random& random) {
  const Tokens text = opening(settings.bos, window, std::ssize(window));
  const int64_t cut = 1 + random.below(ceil_div(length, 2));
  const int64_t skip = random.below(settings.target_length - settings.sequence_length + 1);

  int64_t end = cut;  // Of the document in which the first chunk ends.
  while (end < std::ssize(text) && text[end] != settings.bos &&
         (end == 1 || text[end - 1] != settings.eos))
    ++end;
  const int64_t later = random.below(std::max<int64_t>(0, end - length) + 1);

  Sample sample;
  append(sample, Text(text).first(cut), 0);
  append(sample, Text(text).subspan(cut + later, length - cut), cut + skip);
  return sample;
}

Text draw_end_prompt(const PlanSettings& settings, Random& random) {
  return settings.uses_end_prompt()
             ? settings.end_prompts[random.below(std::ssize(settings.end_prompts))]
             : Text();
}

void append_end_prompt(Sample& sample, const PlanSettings& settings, Text prompt) {
  append(sample, prompt, settings.target_length - std::ssize(prompt), settings.end_prompt_weight);
}

Sample plan_end_prompt(const PlanSettings& settings, Text window, Random& random) {
  const Text prompt = draw_end_prompt(settings, random);
  const int64_t length = settings.sequence_length - std::ssize(prompt);
  Sample sample = settings.method == Method::kEndPromptPose
                      ? skipping(settings, window, length, random)
                      : contiguous(settings, window, length);
  append_end_prompt(sample, settings, prompt);
  return sample;
}

Sample plan_tail(const PlanSettings& settings, Text window) {
  const bool is_row = (window.front() & stream::kStartsRow) != 0;
  const Tokens tokens = is_row ? stream::unmarked({window.begin(), window.end()})
                               : opening(settings.bos, window, settings.sequence_length);
  const int64_t moved = std::min(settings.tail_length, std::ssize(tokens) - 1);
  Sample sample;
  append(sample, Text(tokens).first(tokens.size() - moved), 0);
  append(sample, Text(tokens).last(moved), settings.target_length - moved);
  return sample;
}

Sample plan_recall(const PlanSettings& settings, Text window, Random& random) {
  const Config::Recall& recall = settings.recall;
  const Text prompt = draw_end_prompt(settings, random);
  const int64_t appended = recall.count * recall.length + std::ssize(prompt);
  const int64_t length = settings.sequence_length - appended;
  Sample sample = random.fraction() < recall.pose ? skipping(settings, window, length, random)
                                                  : contiguous(settings, window, length);

  // Each quote skips some of the free positions; sorted, the quotes cannot overlap.
  int64_t position = sample.position_ids.back() + 1;
  const int64_t free = settings.target_length - position - appended;
  std::vector<int64_t> skips(recall.count, recall.anchor == Anchor::kEnd ? free : 0);
  if (recall.anchor == Anchor::kRandom)
    std::ranges::generate(skips, [&] { return random.below(free + 1); });
  std::ranges::sort(skips);

  const Tokens context = sample.input_ids;
  for (const int64_t skip : skips) {
    // Never from the first token, which may be the BOS.
    const Text quote =
        Text(context).subspan(1 + random.below(length - recall.length), recall.length);
    append(sample, quote.first(recall.cue), position + skip, 0);
    append(sample, quote.subspan(recall.cue), position + skip + recall.cue, recall.weight);
    position += recall.length;
  }
  append_end_prompt(sample, settings, prompt);
  return sample;
}

/// Copies spans from the first half of a document into its second, so that looking back pays.
void repeat_spans(Tokens& document, int64_t count, Random& random) {
  const int64_t half = std::ssize(document) / 2;
  for (; count > 0; --count) {
    const int64_t length = 8 + random.below(9);
    const int64_t from = 1 + random.below(half - length);  // Never the BOS.
    const int64_t to = half + random.below(half - length + 1);
    std::copy_n(document.begin() + from, length, document.begin() + to);
  }
}

Sample plan_interleaved(const PlanSettings& settings, Text windows, Random& random) {
  // After a jump, the model cannot know which document goes on.
  constexpr int64_t kUnscored = 16;
  const auto& [documents, cuts, repeats, amplify, plain] = settings.interleaved;
  const int64_t length = settings.sequence_length;
  if (random.fraction() < plain) return contiguous(settings, windows, length);

  std::vector<Tokens> texts;
  std::vector<std::vector<int64_t>> ends;  // Of each document's pieces, the last one first.
  std::vector<int64_t> order;
  for (int64_t document = 0; document < documents; ++document) {
    const Range part = Range{0, length}.piece(document, documents);
    Tokens& text = texts.emplace_back(std::from_range,
                                      windows.subspan(document * length + part.begin, part.size()));
    repeat_spans(text, repeats, random);
    std::vector<int64_t>& own = ends.emplace_back(1, part.size());
    for (int64_t cut = 0; cut < cuts; ++cut) own.push_back(1 + random.below(part.size() - 1));
    std::ranges::sort(own, std::greater());
    order.insert(order.end(), own.size(), document);
  }
  // The first document opens the sample.
  for (int64_t i = std::ssize(order) - 1; i > 1; --i)
    std::swap(order[i], order[1 + random.below(i)]);
  Tokens& first = texts.front();
  first = opening(settings.bos, first, std::ssize(first));

  std::vector<int64_t> skips(order.size());
  std::generate(skips.begin() + 1, skips.end(),
                [&] { return random.below(settings.target_length - length + 1); });
  std::ranges::sort(skips);

  Sample sample;
  std::vector<int64_t> used(documents);
  for (const auto [document, skip] : std::views::zip(order, skips)) {
    const int64_t begin = std::exchange(used[document], ends[document].back());
    ends[document].pop_back();
    const Text piece = Text(texts[document]).subspan(begin, used[document] - begin);
    const int64_t start = std::ssize(sample.input_ids);
    append(sample, piece, start + skip);
    if (start > 0)
      std::fill_n(sample.loss_weights.begin() + start, std::min(kUnscored, std::ssize(piece)), 0);
    sample.documents.resize(sample.input_ids.size(), document);
  }
  const double own = double(length) / double(documents);
  if (amplify)
    sample.amplification = (double(settings.target_length) - own) / (double(length) - own);
  return sample;
}

/// Packed examples, each from position 0.
Sample plan_examples(Text window) {
  Sample sample;
  int64_t start = 0;
  for (int64_t i = 0; i < std::ssize(window) && window[i] != stream::kPadding; ++i) {
    if (i > 0 && (window[i] & stream::kStartsRow) != 0) sample.boundaries.push_back(start = i);
    const TokenId token = stream::token_of(window[i]);
    append(sample, {&token, 1}, i - start, (window[i] & stream::kNoLoss) != 0 ? 0 : 1);
  }
  return sample;
}

}  // namespace

Tokens opening(std::optional<TokenId> bos, Text text, int64_t length) {
  Tokens tokens;
  if (bos && text.front() != bos) tokens.push_back(*bos);
  tokens.insert(tokens.end(), text.begin(), text.begin() + (length - std::ssize(tokens)));
  return tokens;
}

Sample plan_sample(const PlanSettings& settings, Text window, Random random) {
  switch (settings.method) {
    case Method::kEndPrompt:
    case Method::kEndPromptPose:
      return plan_end_prompt(settings, window, random);
    case Method::kShort:
    case Method::kFull:
      return contiguous(settings, window, settings.sequence_length);
    case Method::kTail:
      return plan_tail(settings, window);
    case Method::kPose:
      return skipping(settings, window, settings.sequence_length, random);
    case Method::kRecall:
      return plan_recall(settings, window, random);
    case Method::kInterleaved:
      return plan_interleaved(settings, window, random);
    case Method::kSft:
      return plan_examples(window);
  }
  throw std::logic_error("unknown method");
}

}  // namespace endprompt
