#include "endprompt/hf/layout.h"

#include <algorithm>
#include <format>

namespace endprompt::hf {
namespace {

Unit block_unit(const Architecture& model, int64_t index) {
  const std::string prefix = std::format("model.layers.{}.", index);
  const int64_t hidden = model.hidden_size;
  const int64_t queries = model.heads * model.head_dim;
  const int64_t keys = model.kv_heads * model.head_dim;
  Unit unit;
  unit.add(prefix + "self_attn.q_proj.weight", {queries, hidden});
  unit.add(prefix + "self_attn.k_proj.weight", {keys, hidden});
  unit.add(prefix + "self_attn.v_proj.weight", {keys, hidden});
  unit.add(prefix + "self_attn.o_proj.weight", {hidden, queries});
  unit.add(prefix + "mlp.gate_proj.weight", {model.intermediate_size, hidden});
  unit.add(prefix + "mlp.up_proj.weight", {model.intermediate_size, hidden});
  unit.add(prefix + "mlp.down_proj.weight", {hidden, model.intermediate_size});
  unit.add(prefix + "input_layernorm.weight", {hidden});
  unit.add(prefix + "post_attention_layernorm.weight", {hidden});
  if (model.qkv_bias) {
    unit.add(prefix + "self_attn.q_proj.bias", {queries});
    unit.add(prefix + "self_attn.k_proj.bias", {keys});
    unit.add(prefix + "self_attn.v_proj.bias", {keys});
  }
  if (model.qk_norm) {
    unit.add(prefix + "self_attn.q_norm.weight", {model.head_dim});
    unit.add(prefix + "self_attn.k_norm.weight", {model.head_dim});
  }
  return unit;
}

}  // namespace

void Unit::add(std::string name, std::vector<int64_t> shape) {
  const int64_t begin = size();
  const int64_t count = shape.size() == 2 ? shape[0] * shape[1] : shape[0];
  slots.push_back({std::move(name), std::move(shape), {begin, begin + count}});
}

int64_t Unit::matrix_size() const {
  const auto vector =
      std::ranges::find_if(slots, [](auto& slot) { return slot.shape.size() == 1; });
  return vector == slots.end() ? size() : vector->range.begin;
}

const Slot* Unit::find(std::string_view suffix) const {
  const auto slot = std::ranges::find_if(slots, [&](auto& s) { return s.name.ends_with(suffix); });
  return slot == slots.end() ? nullptr : &*slot;
}

Layout layout_of(const Architecture& model) {
  Layout layout;
  layout.emplace_back().add(kEmbeddingName, {model.vocab_size, model.hidden_size});
  for (int64_t index = 0; index < model.blocks; ++index) layout.push_back(block_unit(model, index));
  Unit& head = layout.emplace_back();
  if (!model.tied_embeddings) head.add(kHeadName, {model.vocab_size, model.hidden_size});
  head.add("model.norm.weight", {model.hidden_size});
  return layout;
}

int64_t parameter_count(const Layout& layout) {
  int64_t count = 0;
  for (const Unit& unit : layout) count += unit.size();
  return count;
}

}  // namespace endprompt::hf
