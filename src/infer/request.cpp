#include "endprompt/infer/request.h"

#include <algorithm>
#include <cmath>

#include "endprompt/base/text.h"
#include "endprompt/data/rows.h"

namespace endprompt::infer {
namespace {

void require_known_fields(const Json& row, const std::string& origin) {
  static const std::vector<std::string> known{
      "id",   "input_ids", "max_new_tokens", "messages",    "min_new_tokens", "prompt",
      "seed", "stop",      "stop_token_ids", "temperature", "tools",          "top_p"};
  for (const auto& [name, value] : row.items()) {
    if (value.is_null() || std::ranges::contains(known, name)) continue;
    throw InputError("{}: generate does not act on {}; it takes {}", origin, excerpt(name),
                     join(known, ", "));
  }
}

double number_of(const Json& row, const char* key, double fallback, const std::string& origin) {
  if (!has_field(row, key)) return fallback;
  if (!row[key].is_number() || !std::isfinite(row[key].get<double>()) || row[key] < 0)
    throw InputError("{}: \"{}\" should be a number from 0 up, found {}", origin, key,
                     excerpt(row[key]));
  return row[key];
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

Tokens RequestParser::prompt_of(std::string_view line, const Json& row, const std::string& origin) {
  if (int(has_field(row, "prompt")) + int(has_field(row, "input_ids")) +
          int(has_field(row, "messages")) !=
      1)
    throw InputError("{}: expected one of \"prompt\", \"messages\" and \"input_ids\"", origin);
  const bool chats = has_field(row, "messages") || (as_chat_ && has_field(row, "prompt"));
  if (has_field(row, "tools") && !chats)
    throw InputError("{}: \"tools\" needs \"messages\" or --chat", origin);
  if (has_field(row, "input_ids"))
    return read_token_ids(row, "input_ids", model_.vocab_size, origin);
  if (chats) {
    if (tokenizer_.chat_template().empty())
      throw InputError("{}: the model has no chat template", origin);
    return chat_.prompt({std::string(line), origin});
  }
  Tokens tokens = tokenizer_.encode_prompt(read_text(row, "prompt", origin));
  if (const auto bos = tokenizer_.bos(); bos && (tokens.empty() || tokens.front() != bos))
    tokens.insert(tokens.begin(), *bos);
  return tokens;
}

Request RequestParser::parse(std::string_view line, Request defaults) {
  Request request = std::move(defaults);
  const std::string& origin = request.origin;
  const Json row = parse_row(line, origin);
  require_known_fields(row, origin);
  request.prompt = prompt_of(line, row, origin);
  for (const TokenId token : request.prompt)
    require_in_vocabulary(token, model_.vocab_size, origin);
  if (request.prompt.empty()) throw InputError("{}: the prompt is empty", origin);
  request.max_new_tokens = count_of(row, "max_new_tokens", request.max_new_tokens, origin);
  request.min_new_tokens = count_of(row, "min_new_tokens", 0, origin);
  for (const TokenId token : read_token_ids(row, "stop_token_ids", model_.vocab_size, origin))
    request.stop_tokens.push_back(token);
  for (const Json& stop : row.value("stop", Json())) {
    if (!stop.is_string() || stop.get<std::string>().empty())
      throw InputError("{}: \"stop\" should hold texts, found {}", origin, excerpt(stop));
    request.stop_texts.push_back(stop);
  }

  request.sampling = {number_of(row, "temperature", request.sampling.temperature, origin),
                      number_of(row, "top_p", request.sampling.top_p, origin)};
  if (const double top_p = request.sampling.top_p; top_p == 0 || top_p > 1)
    throw InputError("{}: \"top_p\" should be above 0 and at most 1, found {}", origin, top_p);
  request.seed = count_of(row, "seed", request.seed, origin);
  request.id = row.value("id", Json());

  if (request.most_tokens() > model_.window) {
    throw InputError("{}: a prompt of {} tokens and {} new ones exceed the model's window of {}",
                     origin, request.prompt.size(), request.max_new_tokens, model_.window);
  }
  return request;
}

std::string to_line(const Completion& completion) {
  nlohmann::ordered_json line{{"text", completion.text},
                              {"token_ids", completion.tokens},
                              {"finish_reason", completion.stopped ? "stop" : "length"}};
  if (!completion.id.is_null()) line["id"] = completion.id;
  return line.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace endprompt::infer
