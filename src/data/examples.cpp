#include "data/examples.h"

#include <algorithm>
#include <array>
#include <format>
#include <ranges>

#include "endprompt/data/stream.h"

namespace endprompt {
namespace {

constexpr int kIgnoredLabel = -100;

// As in src/hf/python/chat.py, which reads them.
constexpr std::array kTurns{"messages", "conversations", "conversation"};
constexpr std::array kQuestions{"instruction", "prompt", "question", "query"};
constexpr std::array kAnswers{"output", "completion", "response", "answer"};
constexpr std::array kExtras{"system", "system_prompt", "history", "context", "tools",
                             "image",  "images",        "audios",  "videos"};

bool is_filled(const Json& row, const char* field) {
  return has_field(row, field) && !row[field].empty() && row[field] != Json("");
}

int64_t count_filled(const Json& row, const auto& fields) {
  return std::ranges::count_if(fields, [&](const char* field) { return is_filled(row, field); });
}

Tokens unless_all_masked(Tokens tokens) {
  if (!tokens.empty()) tokens.front() |= stream::kNoLoss;  // Nothing comes before it to predict it.
  if (std::ranges::all_of(tokens, [](TokenId cell) { return (cell & stream::kNoLoss) != 0; }))
    tokens.clear();
  return tokens;
}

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
  if (is_example(row) ||
      std::ranges::any_of(kTurns, [&](const char* field) { return row.contains(field); }))
    return {};  // The prompt is null.
  throw InputError(
      "{}: expected messages, conversations, prompt and completion, instruction and output, or "
      "input_ids and labels; found {}",
      origin, field_names(row));
}

/// Nothing, if a token lies across an answer's edge: only transformers' offsets can place that.
std::optional<hf::Chat> encode_stretches(const hf::Stretches& stretches,
                                         const Tokenizer& tokenizer) {
  hf::Chat chat;
  for (const auto& [index, stretch] : std::views::enumerate(stretches)) {
    const int64_t begin = std::ssize(chat.tokens);
    chat.tokens.append_range(tokenizer.encode_prompt(stretch, /*continues=*/index > 0));
    if (index % 2 == 1) chat.answers.push_back({begin, std::ssize(chat.tokens)});
  }
  const std::string text(std::from_range, stretches | std::views::join);
  if (stretches.empty() || chat.tokens != tokenizer.encode_prompt(text)) return std::nullopt;
  return chat;
}

Tokens example_from(const hf::Chat& chat) {
  Tokens tokens = chat.tokens;
  for (TokenId& token : tokens) token |= stream::kNoLoss;
  for (const Range answer : chat.answers)
    std::ranges::copy_n(chat.tokens.begin() + answer.begin, answer.size(),
                        tokens.begin() + answer.begin);
  return unless_all_masked(std::move(tokens));
}

}  // namespace

std::vector<std::string> fields_for(const std::string& text_field) {
  std::vector<std::string> fields{text_field, "input_ids", "attention_mask",
                                  "labels",   "input",     "chat_template_kwargs"};
  for (const auto& more :
       std::initializer_list<std::span<const char* const>>{kTurns, kQuestions, kAnswers, kExtras})
    fields.append_range(more);
  return fields;
}

bool has_turns(const Json& row) {
  const auto lists = [&](const char* field) {
    return is_filled(row, field) && row[field].is_array() && row[field][0].is_object();
  };
  return std::ranges::any_of(kTurns, lists) || lists("prompt") || lists("completion");
}

bool is_example(const Json& row) {
  const auto has = [&](const char* field) { return row.contains(field); };
  return has_turns(row) ||
         (std::ranges::any_of(kQuestions, has) && std::ranges::any_of(kAnswers, has));
}

bool needs_template(const Json& row) {
  if (has_field(row, "input_ids") || !is_example(row)) return false;
  const auto only = [&](const char* question, const char* answer) {
    return count_filled(row, kQuestions) + count_filled(row, kAnswers) ==
           int(is_filled(row, question)) + int(is_filled(row, answer));
  };
  const bool plain =
      only("instruction", "output") || (only("prompt", "completion") && !is_filled(row, "input"));
  return has_turns(row) || count_filled(row, kExtras) > 0 || !plain;
}

bool suits_template(const Json& row) {
  return needs_template(row) ||
         (!has_field(row, "input_ids") && is_filled(row, "instruction") && is_example(row));
}

Tokens encode_example(const Json& row, const std::string& origin, const Tokenizer& tokenizer,
                      int64_t vocab_size) {
  return unless_all_masked(from_any_form(row, origin, tokenizer, vocab_size));
}

std::vector<Tokens> encode_chats(std::span<const hf::ChatRow> rows, hf::ChatTemplate& chat,
                                 const Tokenizer& tokenizer) {
  std::vector<Tokens> examples;
  std::vector<size_t> places;
  std::vector<hf::ChatRow> others;
  for (const auto& [row, stretches] : std::views::zip(rows, chat.lay_out(rows))) {
    const std::optional<hf::Chat> encoded = encode_stretches(stretches, tokenizer);
    if (!encoded) {
      places.push_back(examples.size());
      others.push_back(row);
    }
    examples.push_back(encoded ? example_from(*encoded) : Tokens());
  }
  for (const auto& [place, encoded] : std::views::zip(places, chat.encode(others)))
    examples[place] = example_from(encoded);
  return examples;
}

}  // namespace endprompt
