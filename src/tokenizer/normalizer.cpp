#include "tokenizer/normalizer.h"

#include <algorithm>

#include "tokenizer/component.h"
#include "tokenizer/nfc.h"

namespace endprompt::tokenization {

Normalizer::Normalizer(const Json& component) {
  for (const Json& step : steps_of(component, "normalizers")) {
    const Json& type = step.at("type");
    if (type == "NFC") {
      steps_.push_back(nfc());
    } else if (type == "Prepend") {
      steps_.push_back(prepend(step));
    } else if (type == "Replace") {
      steps_.push_back(replace(step));
    } else {
      refuse("normalizer", type, "NFC, Prepend or Replace");
    }
  }
}

Normalizer::Step Normalizer::nfc() {
  return {[](std::string_view text, Place) { return to_nfc(text); },
          [](Seam& seam) {
            // An unstable `next` could turn `after` into another character.
            return is_nfc_stable(seam.before) && is_nfc_stable(seam.after) &&
                   is_nfc_stable(seam.next);
          }};
}

Normalizer::Step Normalizer::prepend(const Json& step) {
  return {[prefix = step.at("prepend").get<std::string>()](std::string_view text, Place place) {
            return place == Place::kResumed ? std::string(text) : std::string(prefix).append(text);
          },
          [](Seam&) { return true; }};
}

Normalizer::Step Normalizer::replace(const Json& step) {
  const Json& content = step.at("content");
  const auto from = sole_character(member(step.at("pattern"), "String"));
  const auto to = sole_character(content);
  return {[pattern = pattern_of(step), content = content.get<std::string>()](
              std::string_view text, Place) { return pattern.replace(text, content); },
          [from, to](Seam& seam) {
            if (!from || !to) return false;
            seam.replace(*from, *to);
            return true;
          }};
}

std::string_view Normalizer::apply(std::string_view text, Place place, std::string& storage) const {
  for (const Step& step : steps_) {
    if (text.empty()) break;
    storage = step.apply(text, place);
    text = storage;
  }
  return text;
}

bool Normalizer::allows_cut(Seam& seam) const {
  return std::ranges::all_of(steps_, [&](const Step& step) { return step.allows_cut(seam); });
}

}  // namespace endprompt::tokenization
