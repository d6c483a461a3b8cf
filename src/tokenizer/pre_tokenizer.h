#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "endprompt/base/json.h"
#include "tokenizer/seam.h"
#include "tokenizer/splitter.h"

namespace endprompt::tokenization {

/// The "pre_tokenizer" of tokenizer.json: it finds the words within which tokens may merge.
class PreTokenizer {
 public:
  using Emit = std::function<void(std::string_view word)>;

  explicit PreTokenizer(const Json& component);

  /// Whether words are to be read as bytes. Respelling them is left to the model, which can skip
  /// that for every word it has seen before.
  bool byte_level() const { return byte_level_; }

  /// `text` is not empty, and neither is any word.
  void split(std::string_view text, Place place, const Emit& emit) const {
    run_from(0, text, place, emit);
  }

  /// Also rewrites `seam` as the model would see it.
  Boundary boundary_at(Seam& seam) const;

 private:
  /// Writes `symbol` for each space, and makes the text begin with one.
  struct SpaceMarker {
    char32_t symbol;
    bool prefix_at_start;
    bool prefix_inside;

    std::string apply(std::string_view text, Place place) const;
  };

  void add_byte_level(const Json& step);
  void add_metaspace(const Json& step);
  void run_from(size_t step, std::string_view text, Place place, const Emit& emit) const;

  std::vector<std::variant<SpaceMarker, Splitter>> steps_;
  bool byte_level_ = false;
};

}  // namespace endprompt::tokenization
