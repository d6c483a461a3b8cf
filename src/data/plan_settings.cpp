#include <algorithm>
#include <format>
#include <regex>

#include "endprompt/base/json.h"
#include "endprompt/data/position_plan.h"

namespace endprompt {
namespace {

/// A prompt that was written for another model would be trained on as punctuation.
void require_known_special_tokens(const std::string& text, const Tokenizer& tokenizer) {
  static const std::regex special(
      R"(<\|[^ >]*\|>|<｜[^>]*｜>|<(/?s|[be]os|pad|unk|(start|end)_of_\w+)>)");
  for (std::sregex_iterator found(text.begin(), text.end(), special);
       found != std::sregex_iterator(); ++found) {
    if (tokenizer.find(found->str())) continue;
    throw InputError("context.end_prompts: this model's tokenizer has no special token {}",
                     found->str());
  }
}

Tokens encode_end_prompt(const std::string& text, const Tokenizer& tokenizer) {
  if (tokenizer.options().settings) require_known_special_tokens(text, tokenizer);
  Tokens tokens = tokenizer.encode_prompt(text);
  const auto bos = tokenizer.bos();
  const auto eos = tokenizer.end_of_text();
  if (bos && bos != eos) std::erase(tokens, *bos);
  if (tokens.empty()) throw InputError("context.end_prompts: {} has no tokens", excerpt(text));
  // The last token predicts nothing, so alone it would send no gradient across the gap.
  if (tokens.size() == 1) {
    if (!eos) {
      throw InputError("context.end_prompts: {} is one token, and there is no EOS to follow it",
                       excerpt(text));
    }
    tokens.push_back(*eos);
  }
  return tokens;
}

}  // namespace

bool PlanSettings::uses_end_prompt() const {
  return method == Method::kEndPrompt || method == Method::kEndPromptPose ||
         (method == Method::kRecall && recall.end_prompt);
}

int64_t PlanSettings::lookahead() const {
  const bool skips = method == Method::kPose || method == Method::kEndPromptPose ||
                     (method == Method::kRecall && recall.pose > 0);
  return skips ? 4 * sequence_length : 0;
}

PlanSettings plan_settings(const Config::Positions& context, int64_t sequence_length,
                           const Tokenizer& tokenizer, int64_t vocab_size) {
  PlanSettings settings{.method = context.method,
                        .sequence_length = sequence_length,
                        .target_length = context.target_length,
                        .bos = tokenizer.bos(),
                        .end_prompt_weight = context.end_prompt_weight,
                        .eos = tokenizer.end_of_text(),
                        .tail_length = context.tail_length,
                        .recall = context.recall,
                        .interleaved = context.interleaved};
  for (const auto& marker : {settings.bos, settings.eos}) {
    if (marker >= vocab_size) {
      throw InputError("model: the tokenizer's BOS or EOS, {}, is outside the vocabulary of {}",
                       marker.value_or(0), vocab_size);
    }
  }
  const auto require_room = [&](int64_t tokens, const std::string& what) {
    if (tokens < sequence_length) return;
    throw InputError("{} leaves no room for text in a sample of {} (data.sequence_length)", what,
                     sequence_length);
  };

  int64_t longest_prompt = 0;
  for (const std::string& text :
       settings.uses_end_prompt() ? context.end_prompts : std::vector<std::string>()) {
    const Tokens& tokens = settings.end_prompts.emplace_back(encode_end_prompt(text, tokenizer));
    longest_prompt = std::max(longest_prompt, std::ssize(tokens));
    require_room(
        std::ssize(tokens) + (settings.bos ? 1 : 0),
        std::format("context.end_prompts: {} is {} tokens, which", excerpt(text), tokens.size()));
    if (const TokenId largest = std::ranges::max(tokens); largest >= vocab_size) {
      throw InputError("context.end_prompts: token id {} of {} is outside the vocabulary of {}",
                       largest, excerpt(text), vocab_size);
    }
  }
  if (context.method == Method::kTail)
    require_room(context.tail_length, std::format("context.tail_length: {}", context.tail_length));
  if (const Config::Recall& recall = context.recall; context.method == Method::kRecall) {
    // The text must also hold the span that is quoted.
    require_room(
        longest_prompt + (recall.count + 1) * recall.length,
        std::format("context.recall: quoting {} x {} tokens", recall.count, recall.length));
  }
  if (const Config::Interleaved& mix = context.interleaved;
      context.method == Method::kInterleaved) {
    // Each half of a document holds a repeated span, and its pieces outlast their unscored tokens.
    const int64_t shortest = std::max<int64_t>(36, 16 * (mix.cuts + 1) + 1);
    require_room(mix.documents * shortest - 1,
                 std::format("context.interleaved: {} documents of at least {} tokens",
                             mix.documents, shortest));
  }
  return settings;
}

}  // namespace endprompt
