#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "endprompt/base/json.h"
#include "tokenizer/seam.h"

namespace endprompt::tokenization {

/// The "normalizer" of tokenizer.json.
class Normalizer {
 public:
  explicit Normalizer(const Json& component);

  /// The result is a view of `text` or of `storage`.
  std::string_view apply(std::string_view text, Place place, std::string& storage) const;

  /// Whether the two sides can be normalized apart. If so, `seam` is normalized too.
  bool allows_cut(Seam& seam) const;

 private:
  struct Step {
    std::function<std::string(std::string_view, Place)> apply;
    std::function<bool(Seam&)> allows_cut;
  };

  static Step nfc();
  static Step prepend(const Json& step);
  static Step replace(const Json& step);

  std::vector<Step> steps_;
};

}  // namespace endprompt::tokenization
