#include "endprompt/store/weight_sample.h"

#include <algorithm>
#include <ranges>

#include <c10/util/BFloat16.h>

namespace endprompt {

WeightSample::WeightSample(const hf::Architecture& model, const hf::TensorSource& weights)
    : model_(model) {
  constexpr int64_t kSampled = 4096;
  for (const hf::Unit& unit : hf::layout_of(model)) slots_.append_range(unit.slots);
  for (const hf::Slot& slot : slots_)
    values_[slot.name] = weights.values(slot.name, std::min(slot.range.size(), kSampled));
}

void WeightSample::read(const std::string& name, int64_t first, std::span<float> out) const {
  std::copy_n(values_.at(name).begin() + first, out.size(), out.begin());
}

Checksums WeightSample::save(const fs::path& checkpoint) const {
  std::vector<TensorPiece> pieces;
  pieces.reserve(values_.size());
  for (const auto& [name, values] : values_) pieces.push_back({name, {0, std::ssize(values)}});
  return write_state_file(checkpoint, StatePart::kStart, /*rank=*/0, pieces, *this,
                          hf::Dtype::kFp32);
}

// Stored runs hold this value, so how it is computed is part of their format.
std::string WeightSample::fingerprint() const {
  const bool widened = model_.rope.scaling == hf::Rope::Scaling::kYarn &&
                       model_.stated_window == model_.rope.original_window;
  Json settings = {{"heads", model_.heads},
                   {"epsilon", model_.norm_epsilon},
                   {"window", widened ? model_.window : model_.stated_window}};
  hf::write_rope(model_.rope, settings);
  Hasher hasher;
  hasher.add(std::as_bytes(std::span<const uint8_t>(Json::to_cbor(settings))));
  for (const hf::Slot& slot : slots_)
    hasher.add(std::format("{} {}", slot.name, slot.range.size()))
        .add(std::as_bytes(std::span(values_.at(slot.name))));
  return hasher.digest();
}

double WeightSample::kept_in_bf16(const WeightSample& trained) const {
  double moved = 0;
  double lost = 0;
  for (const hf::Slot& slot : slots_) {
    const std::vector<float>& start = values_.at(slot.name);
    const double stands_for = double(slot.range.size()) / double(start.size());
    for (const auto [before, after] : std::views::zip(start, trained.values_.at(slot.name))) {
      const double change = std::pow(double(after) - before, 2);
      const double rounding = std::pow(double(after) - float(c10::BFloat16(after)), 2);
      moved += stands_for * change;
      lost += stands_for * std::min(change, rounding);
    }
  }
  return moved > 0 ? 1 - lost / moved : 1;
}

}  // namespace endprompt
