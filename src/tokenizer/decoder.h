#pragma once

#include <functional>
#include <string>
#include <vector>

#include "endprompt/base/json.h"

namespace endprompt::tokenization {

/// The "decoder" of tokenizer.json: it turns the spellings of tokens back into text.
class Decoder {
 public:
  using Pieces = std::vector<std::string>;
  using Step = std::function<void(Pieces&)>;

  explicit Decoder(const Json& component);

  /// The result is valid UTF-8, whatever the tokens.
  std::string decode(Pieces pieces) const;

 private:
  std::vector<Step> steps_;
  /// Without a decoder, `tokenizers` puts spaces between tokens.
  std::string separator_;
};

}  // namespace endprompt::tokenization
