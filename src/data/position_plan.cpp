#include "endprompt/data/position_plan.h"

#include <algorithm>

#include "endprompt/base/json.h"

namespace endprompt {
namespace {

/// Appends tokens at consecutive positions.
void append(Sample& sample, std::span<const TokenId> tokens, int64_t position, double weight) {
  for (const TokenId token : tokens) {
    sample.loss_weights.push_back(sample.input_ids.empty() ? 0 : weight);
    sample.input_ids.push_back(token);
    sample.position_ids.push_back(position++);
  }
}

Sample plan_end_prompt(const PlanSettings& settings, std::span<const TokenId> window,
                       Random& random) {
  const Tokens& prompt = settings.end_prompts[random.below(std::ssize(settings.end_prompts))];
  Sample sample;
  append(sample, opening(settings.bos, window, settings.sequence_length - std::ssize(prompt)), 0,
         1);
  append(sample, prompt, settings.target_length - std::ssize(prompt), settings.end_prompt_weight);
  return sample;
}

Tokens encode_end_prompt(const std::string& text, const Tokenizer& tokenizer) {
  Tokens tokens = tokenizer.encode_prompt(text);
  const auto bos = tokenizer.bos();
  const auto eos = tokenizer.eos();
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

Tokens opening(std::optional<TokenId> bos, std::span<const TokenId> text, int64_t length) {
  Tokens tokens;
  if (bos && text.front() != bos) tokens.push_back(*bos);
  tokens.insert(tokens.end(), text.begin(), text.begin() + (length - std::ssize(tokens)));
  return tokens;
}

PlanSettings plan_settings(const Config::Context& context, int64_t sequence_length,
                           const Tokenizer& tokenizer, int64_t vocab_size) {
  PlanSettings settings{
      context.method,           sequence_length, context.target_length, tokenizer.bos(), {},
      context.end_prompt_weight};
  for (const auto& marker : {tokenizer.bos(), tokenizer.eos()}) {
    if (marker >= vocab_size) {
      throw InputError("model: the tokenizer's BOS or EOS, {}, is outside the vocabulary of {}",
                       marker.value_or(0), vocab_size);
    }
  }
  for (const std::string& text : context.end_prompts) {
    const Tokens& tokens = settings.end_prompts.emplace_back(encode_end_prompt(text, tokenizer));
    if (std::ssize(tokens) + (settings.bos ? 1 : 0) >= sequence_length) {
      throw InputError(
          "context.end_prompts: {} is {} tokens, which leaves no room for text in a sample of {} "
          "(data.sequence_length)",
          excerpt(text), tokens.size(), sequence_length);
    }
    if (const TokenId largest = std::ranges::max(tokens); largest >= vocab_size) {
      throw InputError("context.end_prompts: token id {} of {} is outside the vocabulary of {}",
                       largest, excerpt(text), vocab_size);
    }
  }
  return settings;
}

Sample plan_sample(const PlanSettings& settings, std::span<const TokenId> window, Random random) {
  switch (settings.method) {
    case Method::kEndPrompt:
      return plan_end_prompt(settings, window, random);
  }
  throw std::logic_error("unknown method");
}

}  // namespace endprompt
