#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include <ATen/core/Tensor.h>

#include "endprompt/config/config.h"

namespace endprompt::ops {

/// The largest difference over the largest expected magnitude. It is NaN if either has a NaN.
double relative_error(const at::Tensor& actual, const at::Tensor& expected);

/// How far a fused operator is from its reference in fp64, over its outputs and gradients.
struct Comparison {
  std::string op;
  double error = 0;
  double tolerance = 0;

  bool passed() const { return error <= tolerance; }  // False for NaN.
};

struct CheckShape {
  int64_t samples;
  int64_t length;
  int64_t heads;
  int64_t kv_heads;
  int64_t head_dim;
  int64_t width;
  int64_t vocabulary;
};

/// Round sizes that take the vector paths and the large teams, then odd ones that take the rest.
inline constexpr std::array<CheckShape, 2> kCheckShapes{
    {{2, 192, 8, 2, 128, 1024, 2048}, {3, 67, 3, 1, 10, 77, 301}}};

/// Runs every operator, forward and backward, on seeded random inputs.
std::vector<Comparison> compare_with_references(c10::Device device, Precision precision,
                                                const CheckShape& shape);

/// Throws unless `check` passed.
void require_agreement(const Comparison& check, c10::Device device);

/// Throws if any operator disagrees with its reference on `kCheckShapes`.
void require_sound_operators(c10::Device device, Precision precision);

}  // namespace endprompt::ops
