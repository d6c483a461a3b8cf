#include "endprompt/eval/manners.h"

#include <algorithm>
#include <ranges>

#include <spdlog/spdlog.h>

#include "endprompt/infer/generator.h"

namespace endprompt::eval {
namespace {

constexpr int64_t kPromptsAnswered = 16;
constexpr int64_t kLongestAnswer = 512;

int64_t first_answer_token(const Sample& chat) {
  return std::ranges::find(chat.loss_weights, 1.0) - chat.loss_weights.begin();
}

}  // namespace

std::vector<Sample> read_chats(const std::vector<std::string>& files, const Tokenizer& tokenizer,
                               int64_t vocab_size, int64_t length, int64_t count) {
  if (tokenizer.chat_template().empty()) throw InputError("--chat: the model has no chat template");
  const Config::Reading reading{
      .text_field = "text", .shuffle = true, .select = Selection::kHeldOut, .chat_template = true};
  const Dataset dataset({.corpus = {reading, files, default_cache_folder(), /*waves=*/true},
                         .sequence_length = length,
                         .positions = {.method = Method::kSft}},
                        tokenizer, vocab_size, count);
  std::vector<Sample> chats;
  for (int64_t index = 0; index < dataset.samples_per_epoch() && std::ssize(chats) < count;
       ++index) {
    const Sample packed = dataset.sample(index);
    for (const auto [token, position, weight] :
         std::views::zip(packed.input_ids, packed.position_ids, packed.loss_weights)) {
      if (position == 0) chats.emplace_back();
      chats.back().input_ids.push_back(token);
      chats.back().position_ids.push_back(position);
      chats.back().loss_weights.push_back(weight);
    }
  }
  chats.resize(std::min(count, std::ssize(chats)));
  return chats;
}

ChatBaseline::ChatBaseline(std::vector<Sample> chats, const infer::Engine& base,
                           const Tokenizer& tokenizer, Tokens stop_tokens)
    : chats_(std::move(chats)),
      tokenizer_(tokenizer),
      stop_tokens_(std::move(stop_tokens)),
      drift_(base, chats_),
      choices_(choices_of(base)),
      stops_(share_that_stops(base)) {}

Tokens ChatBaseline::choices_of(const infer::Engine& engine) const {
  spdlog::info("eval: {} conversations", chats_.size());
  Tokens choices;
  for (const Sample& chat : chats_) {
    const int64_t first = first_answer_token(chat);
    const infer::Scores scores = engine.score(chat.input_ids, first);
    for (const auto [choice, weight] :
         std::views::zip(scores.choices, chat.loss_weights | std::views::drop(first))) {
      if (weight > 0) choices.push_back(choice);
    }
  }
  return choices;
}

double ChatBaseline::share_that_stops(const infer::Engine& engine) const {
  const int64_t count = std::min(kPromptsAnswered, std::ssize(chats_));
  int64_t asked = 0;
  double stopped = 0;
  const auto next = [&](bool /*wait*/) -> std::optional<infer::Request> {
    if (asked == count) return std::nullopt;
    const Sample& chat = chats_[asked++];
    return infer::Request{
        .origin = "--chat",
        .prompt = {std::from_range, chat.input_ids | std::views::take(first_answer_token(chat))},
        .max_new_tokens = kLongestAnswer,
        .stop_tokens = stop_tokens_};
  };
  // There is room for a cache of the whole window.
  infer::generate(
      engine, tokenizer_, {count, engine.decoder().architecture().window},
      {next, [&](const infer::Completion& answer) { stopped += answer.stopped ? 1 : 0; }});
  return stopped / double(count);
}

Manners ChatBaseline::compare(const infer::Engine& model) const {
  const Tokens choices = choices_of(model);
  const auto same =
      std::ranges::count(std::views::zip_transform(std::equal_to(), choices, choices_), true);
  return {std::ssize(chats_),
          std::ssize(choices),
          drift_.of(model),
          double(same) / double(choices.size()),
          stops_,
          share_that_stops(model)};
}

Json to_json(const Manners& manners) {
  return {{"conversations", manners.conversations},
          {"tokens", manners.tokens},
          {"kl", manners.kl},
          {"agreement", manners.agreement},
          {"baseline_stops", manners.base_stops},
          {"stops", manners.model_stops}};
}

std::string to_table(const Manners& manners) {
  return std::format(
      "Drift on the assistant's turns, {} tokens in {} chats: KL {:.3f}; same first choice "
      "{:.1f}%\n"
      "Answers that stop within {} tokens: {:.0f}% -> {:.0f}%\n",
      manners.tokens, manners.conversations, manners.kl, 100 * manners.agreement, kLongestAnswer,
      100 * manners.base_stops, 100 * manners.model_stops);
}

}  // namespace endprompt::eval
