// LoRA as LongLoRA has it: the embedding and the norms are trained, Q, K, V and O get adapters, and
// all else is frozen. An adapted matrix W is used as W + scale B A.

#pragma once

#include <map>
#include <memory>

#include "endprompt/hf/layout.h"
#include "endprompt/hf/tensor_source.h"

namespace endprompt::hf {

inline constexpr std::string_view kLoraA = "lora_A.weight";
inline constexpr std::string_view kLoraB = "lora_B.weight";

/// The names of the adapters of a matrix, as peft gives them.
std::string lora_a_of(std::string_view matrix);
std::string lora_b_of(std::string_view matrix);

/// `scale` B A, for a matrix of `width` columns.
struct LowRankUpdate {
  std::vector<float> a;  ///< [rank, width]
  std::vector<float> b;  ///< [rows, rank]
  int64_t width;
  float scale;

  /// `out` is the flattened matrix from element `first` on.
  void add_to(int64_t first, std::span<float> out) const;
};

/// A model's weights, and adapters that do not change it yet: A is random, and B is zero.
class FreshAdapters : public TensorSource {
 public:
  FreshAdapters(const TensorSource& base, const Layout& trained, int64_t seed);

  void read(const std::string& name, int64_t first, std::span<float> out) const override;

 private:
  const TensorSource& base_;
  std::map<std::string, Slot> slots_;
  int64_t seed_;
};

/// A plain model, from the frozen and the trained tensors.
class MergedAdapters : public TensorSource {
 public:
  MergedAdapters(std::unique_ptr<TensorSource> frozen, std::unique_ptr<TensorSource> trained,
                 const TrainingLayout& layout);

  void read(const std::string& name, int64_t first, std::span<float> out) const override;

 private:
  std::unique_ptr<TensorSource> frozen_;
  std::unique_ptr<TensorSource> trained_;
  std::map<std::string, Slot> slots_;  // The trained ones.
  float scale_;
};

}  // namespace endprompt::hf
