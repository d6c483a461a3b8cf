#include "endprompt/base/random.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace endprompt {

int64_t permute(int64_t index, int64_t size, Random random) {
  // A Feistel network permutes [0, 4^half); following its cycle back into [0, size) permutes that.
  std::array<uint64_t, 8> round_keys{};
  for (uint64_t& key : round_keys) key = random.next();
  const int half = std::max(2, (std::bit_width(uint64_t(size - 1)) + 1) / 2);
  const uint64_t mask = (uint64_t{1} << half) - 1;
  do {
    uint64_t left = static_cast<uint64_t>(index) >> half;
    uint64_t right = static_cast<uint64_t>(index) & mask;
    for (const uint64_t key : round_keys) {
      left = std::exchange(right, left ^ (scramble(right ^ key) & mask));
    }
    index = static_cast<int64_t>(left << half | right);
  } while (index >= size);
  return index;
}

}  // namespace endprompt
