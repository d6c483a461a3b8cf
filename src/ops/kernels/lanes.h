// The vocabulary that kernels are written in. A kernel is compiled twice: by the C++ compiler,
// where W lanes are one SIMD register, and by nvcc, where they are one thread's 16-byte access.

#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include <c10/util/BFloat16.h>

#ifdef __CUDACC__
#define ENDPROMPT_INLINE __host__ __device__ __forceinline__
#define ENDPROMPT_EACH_LANE
#define ENDPROMPT_ROLLED _Pragma("unroll 1")
#define ENDPROMPT_UNROLLED _Pragma("unroll")
#else
#define ENDPROMPT_INLINE [[gnu::always_inline]] inline
#define ENDPROMPT_EACH_LANE _Pragma("omp simd")
#define ENDPROMPT_ROLLED
#define ENDPROMPT_UNROLLED
#if defined(__x86_64__) && !defined(__clang__)
// glibc has a vector expf, but declares it only under -ffast-math, which breaks infinities.
extern "C" [[gnu::simd("notinbranch")]] float expf(float) noexcept;
#endif
#endif

namespace endprompt::ops {

using Bf16 = c10::BFloat16;

/// exp(x) for a softmax. Below e^-60 it is 0: such terms cannot show in an fp32 sum that holds a 1,
/// and their products would be denormal, which is very slow on a CPU.
ENDPROMPT_INLINE float softmax_exp(float x) {
  constexpr float kFloor = -60;
  const float value = expf(x < kFloor ? kFloor : x);
  return x < kFloor ? 0 : value;
}

template <int W>
struct Floats {
  float lane[W];

  Floats() = default;
  ENDPROMPT_INLINE Floats(float value) {  // Implicit, so that scalars mix with lanes.
    ENDPROMPT_EACH_LANE
    for (int i = 0; i < W; ++i) lane[i] = value;
  }

  /// Lane i is `f(i)`.
  template <typename F>
  ENDPROMPT_INLINE static Floats from(F f) {
    Floats result;
    ENDPROMPT_EACH_LANE
    for (int i = 0; i < W; ++i) result.lane[i] = f(i);
    return result;
  }

  template <typename F>
  ENDPROMPT_INLINE Floats map(F f) const {
    return from([&](int i) { return f(lane[i]); });
  }

  template <typename F>
  ENDPROMPT_INLINE Floats zip(const Floats& other, F f) const {
    return from([&](int i) { return f(lane[i], other.lane[i]); });
  }

  ENDPROMPT_INLINE Floats abs() const {
    return map([](float x) { return fabsf(x); });
  }

  ENDPROMPT_INLINE friend Floats operator+(const Floats& a, const Floats& b) {
    return a.zip(b, [](float x, float y) { return x + y; });
  }
  ENDPROMPT_INLINE friend Floats operator-(const Floats& a, const Floats& b) {
    return a.zip(b, [](float x, float y) { return x - y; });
  }
  ENDPROMPT_INLINE friend Floats operator*(const Floats& a, const Floats& b) {
    return a.zip(b, [](float x, float y) { return x * y; });
  }
  ENDPROMPT_INLINE friend Floats operator/(const Floats& a, const Floats& b) {
    return a.zip(b, [](float x, float y) { return x / y; });
  }
};

/// W adjacent columns, from `column` on. Values are fp32 in registers, whatever they are in memory.
template <int W>
struct Lanes {
  using Values = Floats<W>;
  int64_t column;

  template <typename T>
  ENDPROMPT_INLINE Values load(const T* row) const {
    const T* source = row + column;
#ifdef __CUDA_ARCH__
    Packet<T> packet;
    move<T>(source, packet.item, source);
    source = packet.item;
#endif
    return Values::from([&](int i) { return static_cast<float>(source[i]); });
  }

  template <typename T>
  ENDPROMPT_INLINE void store(T* row, const Values& values) const {
#ifdef __CUDA_ARCH__
    Packet<T> packet;
    T* target = packet.item;
#else
    T* target = row + column;
#endif
    ENDPROMPT_EACH_LANE
    for (int i = 0; i < W; ++i) target[i] = static_cast<T>(values.lane[i]);
#ifdef __CUDA_ARCH__
    move<T>(packet.item, row + column, row + column);
#endif
  }

#ifdef __CUDACC__
 private:
  template <typename T>
  struct alignas(16) Packet {
    T item[W];
  };

  /// Copies W items, up to 16 bytes at a time if `global`, the side that is in memory, is aligned.
  template <typename T>
  __device__ __forceinline__ static void move(const T* from, T* to, const T* global) {
    using Word = std::conditional_t<W * sizeof(T) % 16 == 0, uint4, uint2>;
    if (W * sizeof(T) % sizeof(Word) == 0 &&
        reinterpret_cast<uintptr_t>(global) % sizeof(Word) == 0) {
      for (int i = 0; i < int{W * sizeof(T) / sizeof(Word)}; ++i) {
        reinterpret_cast<Word*>(to)[i] = reinterpret_cast<const Word*>(from)[i];
      }
    } else {
      for (int i = 0; i < W; ++i) to[i] = from[i];
    }
  }
#endif
};

}  // namespace endprompt::ops
