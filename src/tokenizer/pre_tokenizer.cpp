#include "tokenizer/pre_tokenizer.h"

#include "tokenizer/component.h"

namespace endprompt::tokenization {

PreTokenizer::PreTokenizer(const Json& component) {
  for (const Json& step : steps_of(component, "pretokenizers")) {
    const Json& type = step.at("type");
    if (byte_level_) refuse("pre_tokenizer", type, "nothing after ByteLevel");
    if (type == "ByteLevel") {
      add_byte_level(step);
    } else if (type == "Metaspace") {
      add_metaspace(step);
    } else if (type == "Split") {
      steps_.emplace_back(Splitter::from_json(step));
    } else if (type == "Digits") {
      steps_.emplace_back(Splitter::digits(step.at("individual_digits")));
    } else {
      refuse("pre_tokenizer", type, "ByteLevel, Digits, Metaspace or Split");
    }
  }
}

void PreTokenizer::add_byte_level(const Json& step) {
  if (step.at("add_prefix_space")) steps_.emplace_back(SpaceMarker{' ', true, true});
  if (step.value("use_regex", true)) steps_.emplace_back(Splitter::gpt2());
  byte_level_ = true;
}

void PreTokenizer::add_metaspace(const Json& step) {
  const char32_t symbol = character_of(step, "replacement");
  const PrependScheme scheme = prepend_scheme_of(step);
  steps_.emplace_back(
      SpaceMarker{symbol, scheme != PrependScheme::kNever, scheme == PrependScheme::kAlways});
  if (step.value("split", true)) steps_.emplace_back(Splitter::before(symbol));
}

std::string PreTokenizer::SpaceMarker::apply(std::string_view text, Place place) const {
  const std::string mark = to_utf8(symbol);
  const bool wants_prefix =
      (place == Place::kStart && prefix_at_start) || (place == Place::kInside && prefix_inside);
  std::string result;
  if (wants_prefix && !text.starts_with(' ') && !text.starts_with(mark)) result = mark;
  for (size_t space = 0; (space = text.find(' ')) != std::string_view::npos;) {
    result.append(text.substr(0, space)).append(mark);
    text.remove_prefix(space + 1);
  }
  result += text;
  return result;
}

void PreTokenizer::run_from(size_t step, std::string_view text, Place place,
                            const Emit& emit) const {
  if (step == steps_.size()) return emit(text);
  if (const auto* marker = std::get_if<SpaceMarker>(&steps_[step])) {
    return run_from(step + 1, marker->apply(text, place), place, emit);
  }
  const auto& splitter = std::get<Splitter>(steps_[step]);
  if (step + 1 == steps_.size()) return splitter.split(text, emit);
  splitter.split(text, [&](std::string_view word) {
    run_from(step + 1, word, word.data() == text.data() ? place : Place::kInside, emit);
  });
}

Boundary PreTokenizer::boundary_at(Seam& seam) const {
  Boundary boundary = Boundary::kWithinWord;
  for (const auto& step : steps_) {
    if (const auto* marker = std::get_if<SpaceMarker>(&step)) {
      seam.replace(' ', marker->symbol);
      // The whole text would give this word a prefix, which resumed text never gets.
      if (boundary == Boundary::kBetweenWords && marker->prefix_inside &&
          seam.after != marker->symbol) {
        return Boundary::kUnknown;
      }
    } else if (boundary == Boundary::kWithinWord) {
      boundary = std::get<Splitter>(step).boundary_at(seam);
    }
  }
  return boundary;
}

}  // namespace endprompt::tokenization
