#pragma once

#include "endprompt/base/random.h"
#include "endprompt/hf/tensor_source.h"

namespace endprompt::hf {

/// Sets each element to `draw(random)`, with a stream of its own, so that a tensor is the same
/// however it is cut among ranks and threads.
template <typename Draw>
void draw_elements(int64_t seed, std::string_view name, int64_t first, std::span<float> out,
                   Draw draw) {
  uint64_t tensor = 0;
  for (const unsigned char letter : name) tensor = scramble(tensor + letter);
  for (float& element : out) {
    element = static_cast<float>(
        draw(Random(Purpose::kWeights, {seed, static_cast<int64_t>(tensor), first++})));
  }
}

/// A model as transformers would start it: normal matrices, norms of one and biases of zero.
class RandomWeights : public TensorSource {
 public:
  RandomWeights(int64_t seed, double deviation) : seed_(seed), deviation_(deviation) {}

  void read(const std::string& name, int64_t first, std::span<float> out) const override;

 private:
  int64_t seed_;
  double deviation_;
};

}  // namespace endprompt::hf
