#include "endprompt/eval/exam.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <numeric>
#include <ranges>

#include "endprompt/base/error.h"
#include "endprompt/base/random.h"
#include "eval/exam_words.h"

namespace endprompt::eval {
namespace {

constexpr int64_t kMostFacts = 16;

struct Fact {
  Tokens tokens;  ///< The cue, the answer and a full stop.
  Range answer;
};

auto pick(const auto& choices, Random& random) {
  return choices[random.below(std::ssize(choices))];
}

template <typename Items>
Items shuffled(Items items, Random& random) {
  for (int64_t i = std::ssize(items) - 1; i > 0; --i)
    std::swap(items[i], items[random.below(i + 1)]);
  return items;
}

/// In turns: a code, in one wording for all, and a run of random words whose first half is the cue.
std::vector<Fact> draw_facts(const Tokenizer& tokenizer, Random random) {
  const std::string_view wording = pick(words::kCodeCues, random);
  const auto places = shuffled(words::kPlaces, random);
  const auto common = shuffled(words::kCommon, random);
  const auto three_words = [&](int64_t first) {
    return std::format(" {} {} {}", common.at(first), common.at(first + 1), common.at(first + 2));
  };
  std::vector<Fact> facts;
  const auto add = [&](const std::string& cue, const std::string& answer) {
    Fact& fact = facts.emplace_back(tokenizer.encode('\n' + cue, /*continues=*/true));
    fact.answer.begin = std::ssize(fact.tokens);
    fact.tokens.append_range(tokenizer.encode(answer, /*continues=*/true));
    fact.answer.end = std::ssize(fact.tokens);
    fact.tokens.append_range(tokenizer.encode(".", /*continues=*/true));
  };
  for (int64_t i = 0; i < kMostFacts / 2; ++i) {
    add(std::vformat(wording, std::make_format_args(places.at(i))),
        std::format(" {}", 1000 + random.below(9000)));
    add(three_words(6 * i), three_words(6 * i + 3));
  }
  return facts;
}

Tokens hay_of(const Tokenizer& tokenizer, std::span<const TokenId> text, Random random) {
  // Without the marks between documents, which tell a model to forget what came before.
  Tokens hay(text.begin(), text.end());
  std::erase_if(hay, [&](TokenId token) {
    return token == tokenizer.bos() || token == tokenizer.end_of_text();
  });
  if (!hay.empty()) return hay;
  std::string sentences;
  for (int count = 0; count < 500; ++count) {
    for (const char* word :
         {" ", pick(words::kPeople, random), " ", pick(words::kDeeds, random), " the ",
          pick(words::kPlaces, random), " ", pick(words::kTimes, random), "."}) {
      sentences += word;
    }
  }
  return tokenizer.encode(sentences, /*continues=*/true);
}

/// Depths go round the facts, from `first_depth` on.
Prompt make_prompt(const Frame& frame, const Tokens& hay, std::span<const Fact> facts,
                   ExamShape shape, int64_t first_depth, Random random) {
  struct Placed {
    double place;  // From 0 to 1.
    int64_t depth;
    const Fact* fact;
  };
  std::vector<Placed> placed;
  int64_t room = shape.length - std::ssize(frame.opening) - std::ssize(frame.handover);
  for (const Fact& fact : facts) {
    const int64_t depth = (first_depth + std::ssize(placed)) % shape.depths;
    const double step = 1 / double(std::max<int64_t>(1, shape.depths - 1));
    const double from = std::max(0.0, (double(depth) - 0.5) * step);
    const double to = shape.depths == 1 ? 1 : std::min(1.0, (double(depth) + 0.5) * step);
    placed.push_back({std::lerp(from, to, random.fraction()), depth, &fact});
    room -= 2 * std::ssize(fact.tokens);
  }
  const std::vector<Placed> asked = shuffled(placed, random);
  std::ranges::sort(placed, {}, &Placed::place);

  Prompt prompt;
  const int64_t skippable = std::max<int64_t>(0, shape.spread - shape.length);
  int64_t skipped = 0;
  const auto add = [&](TokenId token) {
    prompt.positions.push_back(std::ssize(prompt.tokens) + skipped);
    prompt.tokens.push_back(token);
  };
  const int64_t start = random.below(std::ssize(hay));
  int64_t used = 0;
  const auto go_to = [&](double place) {
    for (; used < std::llround(place * double(room)); ++used)
      add(hay[(start + used) % std::ssize(hay)]);
    if (!prompt.tokens.empty()) skipped = std::llround(place * double(skippable));
  };
  std::ranges::for_each(frame.opening, add);
  for (const Placed& each : placed) {
    go_to(each.place);
    std::ranges::for_each(each.fact->tokens, add);
  }
  go_to(1);
  std::ranges::for_each(frame.handover, add);
  for (const auto& [place, depth, fact] : asked) {
    const int64_t at = std::ssize(prompt.tokens);
    prompt.questions.push_back({{at + fact->answer.begin, at + fact->answer.end}, depth});
    std::ranges::for_each(fact->tokens, add);
  }
  return prompt;
}

}  // namespace

std::vector<Prompt> make_exam(const Tokenizer& tokenizer, std::span<const TokenId> text,
                              const Frame& frame, ExamShape shape, int64_t seed) {
  const Tokens hay = hay_of(tokenizer, text, Random(Purpose::kExam, {seed}));
  std::vector<Prompt> prompts;
  for (int64_t asked = 0;
       std::ssize(prompts) < shape.prompts || asked < shape.prompts * shape.depths;) {
    const int64_t index = std::ssize(prompts);
    const std::vector<Fact> facts = draw_facts(tokenizer, Random(Purpose::kExam, {seed, index, 0}));
    // Each comes twice. Past the first, they leave a third of the prompt to the text.
    int64_t count = 0;
    const int64_t framing =
        frame.handover.empty() ? 0 : std::ssize(frame.opening) + std::ssize(frame.handover);
    for (int64_t taken = framing; const Fact& fact : facts) {
      taken += 2 * std::ssize(fact.tokens);
      if (taken >= (count == 0 ? shape.length : shape.length * 2 / 3)) break;
      ++count;
    }
    if (count == 0)
      throw InputError("a length of {} is too short for a fact and its question", shape.length);
    prompts.push_back(make_prompt(frame, hay, std::span(facts).first(count), shape, asked,
                                  Random(Purpose::kExam, {seed, index, 1})));
    asked += count;
  }
  return prompts;
}

std::vector<Mark> mark(const infer::Engine& engine, const Prompt& prompt) {
  const int64_t first = prompt.questions.front().answer.begin;
  const infer::Scores scores = engine.score(prompt.tokens, first, prompt.positions);
  std::vector<Mark> marks;
  for (const Prompt::Question& question : prompt.questions) {
    const auto own =
        std::views::drop(question.answer.begin - first) | std::views::take(question.answer.size());
    marks.push_back(
        {std::ranges::equal(scores.choices | own, prompt.tokens | std::views::drop(first) | own),
         std::ranges::fold_left(scores.losses | own, 0.0, std::plus()) /
             double(question.answer.size())});
  }
  return marks;
}

}  // namespace endprompt::eval
