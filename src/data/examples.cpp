#include "data/examples.h"

#include <algorithm>
#include <format>

#include "endprompt/data/stream.h"

namespace endprompt {
namespace {

constexpr int kIgnoredLabel = -100;

Tokens from_labels(const Json& row, const std::string& origin, int64_t vocab_size) {
  Tokens tokens = read_token_ids(row, "input_ids", vocab_size, origin);
  const Json labels = row.value("labels", Json());
  if (!labels.is_array() || labels.size() != tokens.size()) {
    throw InputError("{}: \"labels\" should be a list as long as \"input_ids\", found {}", origin,
                     excerpt(labels));
  }
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (labels[i] != kIgnoredLabel && labels[i] != tokens[i]) {
      throw InputError(
          "{}: label {} should be {} or its token, {}, found {}; labels are not shifted", origin, i,
          kIgnoredLabel, tokens[i], excerpt(labels[i]));
    }
    if (labels[i] == kIgnoredLabel) tokens[i] |= stream::kNoLoss;
  }
  return without_padding(std::move(tokens), row, origin);
}

/// The two are tokenized apart, as they are when the model is later prompted.
Tokens from_texts(std::string_view prompt, std::string_view response, const Tokenizer& tokenizer) {
  if (response.empty()) return {};
  Tokens tokens = tokenizer.encode(prompt);
  if (const auto bos = tokenizer.bos()) tokens.insert(tokens.begin(), *bos);
  for (TokenId& token : tokens) token |= stream::kNoLoss;
  std::ranges::copy(tokenizer.encode(response, /*continues=*/!prompt.empty()),
                    std::back_inserter(tokens));
  if (const auto eos = tokenizer.eos()) tokens.push_back(*eos);
  return tokens;
}

Tokens from_any_form(const Json& row, const std::string& origin, const Tokenizer& tokenizer,
                     int64_t vocab_size) {
  const auto text = [&](const char* field) { return read_text(row, field, origin); };
  const auto has_pair = [&](const char* prompt, const char* response) {
    return has_field(row, prompt) && row.contains(response);
  };
  if (has_field(row, "input_ids")) return from_labels(row, origin, vocab_size);
  if (has_pair("prompt", "completion"))
    return from_texts(text("prompt"), text("completion"), tokenizer);
  if (has_pair("instruction", "output")) {
    std::string prompt = std::format("### Instruction:\n{}\n\n", text("instruction"));
    if (!text("input").empty()) prompt += std::format("### Input:\n{}\n\n", text("input"));
    return from_texts(prompt + "### Response:\n", text("output"), tokenizer);
  }
  if (row.contains("completion") ? row.contains("prompt")
                                 : row.contains("output") && row.contains("instruction")) {
    return {};  // The prompt is null.
  }
  throw InputError(
      "{}: sft needs prompt and completion, instruction and output, or input_ids and labels; found "
      "{}",
      origin, field_names(row));
}

}  // namespace

Tokens encode_example(const Json& row, const std::string& origin, const Tokenizer& tokenizer,
                      int64_t vocab_size) {
  Tokens tokens = from_any_form(row, origin, tokenizer, vocab_size);
  if (!tokens.empty()) tokens.front() |= stream::kNoLoss;  // Nothing comes before it to predict it.
  if (std::ranges::all_of(tokens, [](TokenId cell) { return (cell & stream::kNoLoss) != 0; }))
    tokens.clear();
  return tokens;
}

}  // namespace endprompt
