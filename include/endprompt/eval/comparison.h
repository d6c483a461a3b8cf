// A model beside the base that it was made from.

#pragma once

#include <optional>
#include <string>

#include "endprompt/eval/drift.h"
#include "endprompt/eval/probe.h"

namespace endprompt::eval {

struct Comparison {
  struct Share {
    double value;
    double standard_error;
  };

  Report base;  ///< It also has the base's own window.
  Report model;
  int64_t base_window;
  double kl;  ///< From the base to the model, on the short texts.

  /// The model's accuracy at its longest length over the base's in its own window, unless that is
  /// 0.
  std::optional<Share> share() const;
  double loss_rise() const { return model.short_loss.value_or(0) - base.short_loss.value_or(0); }
};

/// What is kept of a base, so that a model can be loaded in its place.
class Baseline {
 public:
  /// How many of the probe's samples the base gets at a length beyond its window.
  enum class Beyond : uint8_t { kEverySample, kOneSample };

  /// The probe has text.
  Baseline(Probe probe, const infer::Engine& base, const Tokenizer& tokenizer, Beyond beyond);

  Comparison compare(const infer::Engine& model) const;

 private:
  Probe probe_;
  const Tokenizer& tokenizer_;
  int64_t window_;
  Drift drift_;
  Report report_;
};

/// The model's report, and "baseline", "share" and "drift".
Json to_json(const Comparison& comparison);
std::string to_table(const Comparison& comparison);

}  // namespace endprompt::eval
