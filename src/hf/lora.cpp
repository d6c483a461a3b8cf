#include "endprompt/hf/lora.h"

#include <algorithm>
#include <cmath>
#include <format>

#include "endprompt/hf/random_weights.h"

namespace endprompt::hf {
namespace {

std::string sibling(std::string_view matrix, std::string_view leaf) {
  return std::format("{}.{}", matrix.substr(0, matrix.rfind('.')), leaf);
}

std::map<std::string, Slot> by_name(const Layout& layout) {
  std::map<std::string, Slot> slots;
  for (const Unit& unit : layout) {
    for (const Slot& slot : unit.slots) slots[slot.name] = slot;
  }
  return slots;
}

}  // namespace

std::string lora_a_of(std::string_view matrix) { return sibling(matrix, kLoraA); }
std::string lora_b_of(std::string_view matrix) { return sibling(matrix, kLoraB); }

FreshAdapters::FreshAdapters(const TensorSource& base, const Layout& trained, int64_t seed)
    : base_(base), slots_(by_name(trained)), seed_(seed) {}

void FreshAdapters::read(const std::string& name, int64_t first, std::span<float> out) const {
  if (name.ends_with(kLoraB)) {
    std::ranges::fill(out, 0.0F);
  } else if (name.ends_with(kLoraA)) {
    const double bound = 1 / std::sqrt(double(slots_.at(name).shape[1]));  // As in peft.
    draw_elements(seed_, name, first, out,
                  [&](Random random) { return bound * (2 * random.fraction() - 1); });
  } else {
    base_.read(name, first, out);
  }
}

MergedAdapters::MergedAdapters(std::unique_ptr<TensorSource> frozen,
                               std::unique_ptr<TensorSource> trained, const TrainingLayout& layout)
    : frozen_(std::move(frozen)),
      trained_(std::move(trained)),
      slots_(by_name(layout.trained)),
      scale_(static_cast<float>(layout.adapter_scale)) {}

void MergedAdapters::read(const std::string& name, int64_t first, std::span<float> out) const {
  (slots_.contains(name) ? trained_ : frozen_)->read(name, first, out);
  const auto adapter = slots_.find(lora_a_of(name));
  if (adapter == slots_.end() || !name.ends_with(".weight")) return;

  const auto whole = [&](const std::string& tensor) {
    return trained_->values(tensor, slots_.at(tensor).range.size());
  };
  LowRankUpdate{whole(lora_a_of(name)), whole(lora_b_of(name)), adapter->second.shape[1], scale_}
      .add_to(first, out);
}

void LowRankUpdate::add_to(int64_t first, std::span<float> out) const {
  const int64_t rank = std::ssize(a) / width;
  const Range wanted{first, first + std::ssize(out)};
  for (int64_t row = first / width; row < ceil_div(wanted.end, width); ++row) {
    const Range part = wanted.overlap({row * width, (row + 1) * width});
    for (int64_t k = 0; k < rank; ++k) {
      const float factor = scale * b[row * rank + k];
      for (int64_t i = part.begin; i < part.end; ++i)
        out[i - first] += factor * a[(k - row) * width + i];
    }
  }
}

}  // namespace endprompt::hf
