#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <ATen/core/Tensor.h>

#include "endprompt/config/config.h"

namespace endprompt::ops {

/// The largest difference over the largest expected magnitude. It is NaN if either has a NaN.
double relative_error(const at::Tensor& actual, const at::Tensor& expected);

/// The same for the worst row, each on its own scale, so that small values get no cover from large
/// ones. Where a row can cancel out, its scale is the largest within `neighbours` rows.
double worst_row_error(const at::Tensor& actual, const at::Tensor& expected,
                       int64_t neighbours = 0);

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

/// Round sizes that take the vector paths and the large teams, odd ones that take the rest, and
/// more rows than a GPU has blocks in flight.
inline constexpr std::array<CheckShape, 3> kCheckShapes{
    {{2, 192, 8, 2, 128, 1024, 2048}, {3, 67, 3, 1, 10, 77, 301}, {35, 126, 2, 1, 16, 520, 520}}};

/// Runs every operator, forward and backward, on seeded random inputs.
std::vector<Comparison> compare_with_references(c10::Device device, Precision precision,
                                                const CheckShape& shape);

/// The sizes of one of a run's own samples.
struct RunShape : CheckShape {
  int64_t mlp_width;
};

/// The operators at full size, with the references on a sample of the rows.
std::vector<Comparison> compare_at_full_size(c10::Device device, Precision precision,
                                             const RunShape& shape);

/// Throws unless `check` passed.
void require_agreement(const Comparison& check, c10::Device device);

/// Throws if any operator disagrees with its reference on `kCheckShapes`, or on `run`. If the fault
/// is cuDNN's, flash attention takes its place from then on.
void require_sound_operators(c10::Device device, Precision precision,
                             const std::optional<RunShape>& run = {});

}  // namespace endprompt::ops
