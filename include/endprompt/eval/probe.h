#pragma once

#include <cstdint>
#include <vector>

#include "endprompt/distributed/group.h"
#include "endprompt/eval/report.h"
#include "endprompt/infer/engine.h"

namespace endprompt::eval {

struct Probe {
  std::vector<int64_t> lengths;  ///< Ascending.
  int64_t depths = 0;
  int64_t samples = 0;       ///< Prompts of each length, and texts for each loss.
  int64_t short_length = 0;  ///< Of the texts that the short-context loss is taken on.
  int64_t seed = 0;
  Tokens text;              ///< If it is empty, only retrieval is measured.
  bool by_position = true;  ///< Whether the loss is also taken over the longest length.

  /// How much text it can use.
  int64_t wanted_tokens() const { return samples * lengths.back(); }
  /// Up to `samples` stretches of the text, evenly spread. Each begins as a prompt does.
  std::vector<Tokens> texts(int64_t length, std::optional<TokenId> bos) const;
  /// Keeps them ascending and distinct.
  void add_length(int64_t length);
};

/// `window`, and its halves down to 4096.
std::vector<int64_t> default_lengths(int64_t window);

/// Measures retrieval and loss. The ranks of `group` share the samples, and all get the report.
Report measure(const Probe& probe, const infer::Engine& engine, const Tokenizer& tokenizer,
               distributed::Group& group);

/// The same in a process that is alone.
Report measure(const Probe& probe, const infer::Engine& engine, const Tokenizer& tokenizer);

}  // namespace endprompt::eval
