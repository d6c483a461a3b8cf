#include "endprompt/infer/request.h"

#include "endprompt/data/rows.h"

namespace endprompt::infer {
namespace {

Tokens prompt_of(const Json& row, const std::string& origin, const Tokenizer& tokenizer,
                 int64_t vocab_size) {
  const Json text = row.value("prompt", Json());
  if (text.is_null() == row.value("input_ids", Json()).is_null()) {
    throw InputError("{}: expected either \"prompt\" or \"input_ids\"", origin);
  }
  if (text.is_null()) return read_token_ids(row, "input_ids", vocab_size, origin);
  if (!text.is_string())
    throw InputError("{}: \"prompt\" should be text, found {}", origin, excerpt(text));
  Tokens tokens = tokenizer.encode_prompt(text.get_ref<const std::string&>());
  if (const auto bos = tokenizer.bos(); bos && (tokens.empty() || tokens.front() != bos))
    tokens.insert(tokens.begin(), *bos);
  for (const TokenId token : tokens) require_in_vocabulary(token, vocab_size, origin);
  return tokens;
}

int64_t count_of(const Json& row, const char* key, int64_t fallback, const std::string& origin) {
  const Json value = row.value(key, Json());
  if (value.is_null()) return fallback;
  if (!value.is_number_unsigned() || value > INT32_MAX) {
    throw InputError("{}: \"{}\" should be a whole number from 0 up, found {}", origin, key,
                     excerpt(value));
  }
  return value;
}

}  // namespace

Request parse_request(std::string_view line, Request defaults, const Tokenizer& tokenizer,
                      const hf::Architecture& model) {
  Request request = std::move(defaults);
  const std::string& origin = request.origin;
  const Json row = parse_row(line, origin);
  request.prompt = prompt_of(row, origin, tokenizer, model.vocab_size);
  if (request.prompt.empty()) throw InputError("{}: the prompt is empty", origin);
  request.max_new_tokens = count_of(row, "max_new_tokens", request.max_new_tokens, origin);
  request.min_new_tokens = count_of(row, "min_new_tokens", 0, origin);
  for (const TokenId token : read_token_ids(row, "stop_token_ids", model.vocab_size, origin))
    request.stop_tokens.push_back(token);
  for (const Json& stop : row.value("stop", Json())) {
    if (!stop.is_string() || stop.get<std::string>().empty())
      throw InputError("{}: \"stop\" should hold texts, found {}", origin, excerpt(stop));
    request.stop_texts.push_back(stop);
  }

  // Within a sliding window, full attention is the same thing. Beyond it, it is another model.
  const bool slides = model.sliding_window > 0 && model.sliding_window < model.window;
  if (const int64_t window = slides ? model.sliding_window : model.window;
      request.most_tokens() > window) {
    throw InputError("{}: a prompt of {} tokens and {} new ones exceed the model's {}window of {}",
                     origin, request.prompt.size(), request.max_new_tokens,
                     slides ? "sliding " : "", window);
  }
  return request;
}

std::string to_line(const Completion& completion) {
  return nlohmann::ordered_json{{"text", completion.text},
                                {"token_ids", completion.tokens},
                                {"finish_reason", completion.stopped ? "stop" : "length"}}
      .dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace endprompt::infer
