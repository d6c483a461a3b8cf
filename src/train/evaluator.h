#pragma once

#include "endprompt/eval/probe.h"
#include "endprompt/store/run_folder.h"

namespace endprompt {

/// A run's evaluations. All those in its folder are on one text, so any two can be compared.
class Evaluator {
 public:
  /// If `probe` has no text, the base will write some. `base` is that model's fingerprint.
  Evaluator(eval::Probe probe, Tokenizer tokenizer, RunPaths run, const std::string& base);

  /// Whether this probe has been run after `step`.
  bool has_measured(distributed::Job& job, int64_t step) const;
  /// Takes over the folder. Reports of another probe move to a folder of their own.
  void begin(distributed::Job& job);
  void measure(const infer::Engine& engine, distributed::Group& group, int64_t step);
  void log_outcome(int64_t step, int64_t base_window) const;

 private:
  bool owns_folder() const;
  fs::path report(int64_t step) const { return run_.evaluation(step) += ".json"; }

  eval::Probe probe_;
  Tokenizer tokenizer_;
  RunPaths run_;
  std::string id_;
};

}  // namespace endprompt
