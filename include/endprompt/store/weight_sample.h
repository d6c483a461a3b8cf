#pragma once

#include <map>

#include "endprompt/hf/architecture.h"
#include "endprompt/hf/layout.h"
#include "endprompt/store/checkpoint.h"

namespace endprompt {

/// The first elements of each of a model's tensors. That is enough to tell models apart, and to
/// measure how far training has moved one.
class WeightSample : public hf::TensorSource {
 public:
  WeightSample(const hf::Architecture& model, const hf::TensorSource& weights);

  void read(const std::string& name, int64_t first, std::span<float> out) const override;
  Checksums save(const fs::path& checkpoint) const;

  /// It also covers the architecture.
  std::string fingerprint() const;
  /// How much of the change from this sample to `trained` is left after rounding to bf16, as a
  /// share of its squared length.
  double kept_in_bf16(const WeightSample& trained) const;

 private:
  hf::Architecture model_;
  std::vector<hf::Slot> slots_;
  std::map<std::string, std::vector<float>> values_;
};

}  // namespace endprompt
