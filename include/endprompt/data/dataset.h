#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "endprompt/config/config.h"
#include "endprompt/data/corpus.h"
#include "endprompt/data/position_plan.h"

namespace endprompt {

/// All that decides a run's samples.
struct DatasetSpec {
  int64_t seed = 0;
  CorpusSpec corpus;
  std::vector<double> weights;  ///< One for each entry of `corpus.files`; without them, text is one
                                ///< source and chats another.
  int64_t sequence_length = 0;
  Config::Positions positions;
  std::string chat_date;
};

/// The endless sequence of a run's samples: its sources, mixed by weight, through its position
/// plan.
class Dataset {
 public:
  struct Source {
    std::string name;
    Corpus corpus;
    /// Chats beside the method's text. They are packed as under `sft`.
    bool replay;
  };

  /// Prepares enough for `samples` samples, or else every source whole.
  Dataset(const DatasetSpec& spec, const Tokenizer& tokenizer, int64_t vocab_size,
          std::optional<int64_t> samples);

  const PlanSettings& settings() const { return settings_; }
  const std::vector<Source>& sources() const { return sources_; }
  /// The first source that is not replay.
  const Corpus& text() const;
  /// Over all sources, as far as they are tokenized.
  int64_t samples_per_epoch() const;
  std::string fingerprint() const;

  /// How many of the first `samples` samples each source gives.
  std::vector<int64_t> shares(int64_t samples) const;
  /// A function of the seed and `index` alone.
  Sample sample(int64_t index) const;
  /// At most `count` samples that are never trained on.
  std::vector<Sample> held_out(int64_t count) const;

 private:
  const PlanSettings& settings_for(const Source& source) const {
    return source.replay ? replay_settings_ : settings_;
  }

  int64_t seed_;
  PlanSettings settings_;
  PlanSettings replay_settings_{.method = Method::kSft};
  std::vector<double> weights_;
  std::vector<Source> sources_;
};

/// Whether two fingerprints can be of one dataset, tokenized more or less far.
bool same_dataset(std::string_view one, std::string_view other);

}  // namespace endprompt
