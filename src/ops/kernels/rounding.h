#pragma once

#include <cstdint>
#include <type_traits>

#include <c10/util/bit_cast.h>

#include "ops/kernels/lanes.h"

namespace endprompt::ops::kernels {

/// Stores optimizer state. In bf16 it rounds up or down with the probability that makes the stored
/// value right on average, so updates far below bf16's resolution still add up. The draw depends
/// only on the key, the stream and the element's index, never on the device or the sharding.
struct StateRounding {
  uint32_t key;
  uint32_t first_index;

  template <int W, typename T>
  ENDPROMPT_INLINE void store(Lanes<W> at, T* flat, int64_t start, Floats<W> values,
                              uint32_t stream) const {
    if constexpr (std::is_same_v<T, Bf16>) {
      const uint32_t salt = hash(key + stream);
      const uint32_t index = first_index + static_cast<uint32_t>(start + at.column);
      values = Floats<W>::from([&](int i) {
        const float value = values.lane[i];
        const uint32_t noise = hash((index + i) * 0x9e3779b9U ^ salt) >> 16;
        const uint32_t bits = (c10::bit_cast<uint32_t>(value) + noise) & 0xffff0000U;
        return fabsf(value) < INFINITY ? c10::bit_cast<float>(bits)
                                       : value;  // Noise can undo a NaN.
      });
    }
    at.store(flat + start, values);
  }

  /// MurmurHash3's finalizer.
  ENDPROMPT_INLINE static uint32_t hash(uint32_t x) {
    x = (x ^ (x >> 16)) * 0x85ebca6bU;
    x = (x ^ (x >> 13)) * 0xc2b2ae35U;
    return x ^ (x >> 16);
  }
};

}  // namespace endprompt::ops::kernels
