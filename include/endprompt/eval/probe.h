#pragma once

#include <cstdint>
#include <limits>
#include <ranges>
#include <vector>

#include "endprompt/distributed/group.h"
#include "endprompt/eval/frame.h"
#include "endprompt/eval/report.h"
#include "endprompt/infer/engine.h"

namespace endprompt::eval {

struct Probe {
  std::vector<int64_t> lengths;  ///< Ascending.
  int64_t depths = 0;
  int64_t samples = 0;       ///< Prompts of each length, and texts for each loss.
  int64_t short_length = 0;  ///< Of the texts that the short-context loss is taken on.
  int64_t seed = 0;
  std::vector<Tokens> sources;  ///< Of text. Without any, only retrieval is measured.
  bool by_position = true;      ///< Whether the loss is also taken over the longest length.
  Frame frame;
  /// A longer length gets one sample: enough to show that a base fails beyond its window.
  int64_t thorough_up_to = std::numeric_limits<int64_t>::max();

  Tokens text() const { return {std::from_range, sources | std::views::join}; }
  /// About `samples` stretches, evenly spread over each source that is long enough. Each begins as
  /// a prompt does.
  std::vector<Tokens> texts(int64_t length, std::optional<TokenId> bos) const;
  /// The same, short enough that every source has one.
  std::vector<Tokens> short_texts(std::optional<TokenId> bos) const;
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
