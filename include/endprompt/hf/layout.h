#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "endprompt/base/math.h"
#include "endprompt/hf/architecture.h"

namespace endprompt::hf {

inline constexpr const char* kEmbeddingName = "model.embed_tokens.weight";
inline constexpr const char* kHeadName = "lm_head.weight";

/// A tensor under its Hugging Face name, and where it lies in its unit's flat buffer.
struct Slot {
  std::string name;
  std::vector<int64_t> shape;
  Range range;

  friend bool operator==(const Slot&, const Slot&) = default;
};

/// Tensors that are used together and share one flat buffer, with no gaps. Q, K and V are adjacent,
/// and so are gate and up, so each group is one matrix. Matrices come before vectors.
struct Unit {
  std::vector<Slot> slots;

  void add(std::string name, std::vector<int64_t> shape);

  bool empty() const { return slots.empty(); }
  int64_t size() const { return empty() ? 0 : slots.back().range.end; }
  /// How many leading elements belong to matrices.
  int64_t matrix_size() const;
  /// The slot whose name ends in `suffix`, or null.
  const Slot* find(std::string_view suffix) const;

  friend bool operator==(const Unit&, const Unit&) = default;
};

/// A model's units, in the order of the forward pass: the embedding, each block, and the head,
/// which is the final norm and, unless it is tied to the embedding, the output matrix.
using Layout = std::vector<Unit>;

/// Which of a model's tensors train. The three layouts go unit for unit.
struct TrainingLayout {
  /// Everything trains.
  explicit TrainingLayout(const Layout& whole)
      : model(whole), trained(whole), frozen(whole.size()) {}

  Layout model;
  /// What has gradients and optimizer state: some of the model's tensors, and any adapters.
  Layout trained;
  /// The model's unit as it was before training, or an empty one where nothing needs that.
  Layout frozen;
  double adapter_scale = 0;

  bool trains_whole(int64_t unit) const { return trained[unit] == model[unit]; }
};

Layout layout_of(const Architecture& model);
int64_t parameter_count(const Layout& layout);

}  // namespace endprompt::hf
