#include "endprompt/hf/random_weights.h"

#include <cmath>
#include <numbers>

namespace endprompt::hf {

void RandomWeights::read(const std::string& name, int64_t first, std::span<float> out) const {
  if (name.ends_with("norm.weight") || name.ends_with(".bias")) {
    std::ranges::fill(out, name.ends_with(".bias") ? 0.0F : 1.0F);
    return;
  }
  draw_elements(seed_, name, first, out, [&](Random random) {  // Box-Muller.
    const double radius = std::sqrt(-2 * std::log(random.fraction()));
    return deviation_ * radius * std::cos(2 * std::numbers::pi * random.fraction());
  });
}

}  // namespace endprompt::hf
