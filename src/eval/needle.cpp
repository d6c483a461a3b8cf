#include "endprompt/eval/needle.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>

#include "endprompt/base/error.h"

namespace endprompt::eval {
namespace {

constexpr std::array kPlaces{"harbour", "orchard", "library", "mill",
                             "station", "garden",  "bakery",  "tower"};
constexpr std::array kPeople{"A painter",     "The miller",  "One traveller",
                             "An old sailor", "The teacher", "A child"};
constexpr std::array kDeeds{"walked past",   "waited near",    "talked about",
                            "looked toward", "came back from", "drew"};
constexpr std::array kTimes{"at dawn", "after the rain", "all afternoon", "in winter",
                            "before supper"};

template <size_t Count>
const char* pick(const std::array<const char*, Count>& words, Random& random) {
  return words.at(random.below(Count));
}

Tokens made_up_text(const Tokenizer& tokenizer, Random& random) {
  std::string text;
  for (int sentence = 0; sentence < 500; ++sentence) {
    for (const char* word : {" ", pick(kPeople, random), " ", pick(kDeeds, random), " the ",
                             pick(kPlaces, random), " ", pick(kTimes, random), "."}) {
      text += word;
    }
  }
  return tokenizer.encode(text, /*continues=*/true);
}

}  // namespace

NeedleSample make_needle_sample(const Tokenizer& tokenizer, std::span<const TokenId> text,
                                int64_t length, double depth, Random random) {
  const auto encode = [&](const std::string& words) {
    return tokenizer.encode(words, /*continues=*/true);
  };
  const char* place = pick(kPlaces, random);
  const Tokens cue = encode(std::format("\nThe secret code of the {} is", place));
  const Tokens answer = encode(std::format(" {}", 1'000'000 + random.below(9'000'000)));
  const Tokens full_stop = encode(".\n");
  const Tokens question = encode(std::format("\nWhat is the secret code of the {}?", place));
  const auto bos = tokenizer.bos();
  const int64_t fixed = (bos ? 1 : 0) + 2 * (std::ssize(cue) + std::ssize(answer)) +
                        std::ssize(full_stop) + std::ssize(question);
  if (length < fixed)
    throw InputError("a length of {} is too short for a needle and its question", length);

  // Without the marks between documents, which tell a model to forget what came before.
  Tokens hay(text.begin(), text.end());
  std::erase_if(hay, [&](TokenId token) { return token == bos || token == tokenizer.eos(); });
  if (hay.empty()) hay = made_up_text(tokenizer, random);

  NeedleSample sample;
  Tokens& tokens = sample.tokens;
  int64_t cursor = random.below(std::ssize(hay));
  const auto add_hay = [&](int64_t count) {
    for (; count > 0; --count) tokens.push_back(hay[cursor++ % std::ssize(hay)]);
  };
  const auto add = [&](const auto&... parts) {
    (tokens.insert(tokens.end(), parts.begin(), parts.end()), ...);
  };
  const int64_t before = std::llround(depth * double(length - fixed));
  if (bos) tokens.push_back(*bos);
  add_hay(before);
  add(cue, answer, full_stop);
  add_hay(length - fixed - before);
  add(question, cue, answer);
  sample.answer_start = length - std::ssize(answer);
  return sample;
}

}  // namespace endprompt::eval
