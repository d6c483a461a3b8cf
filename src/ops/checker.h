#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/randn.h>

#include "ops/judging.h"

namespace endprompt::ops {

/// Seeded inputs of one shape, and the judging of what operators make of them.
class Checker {
 public:
  Checker(c10::Device device, c10::ScalarType dtype, const CheckShape& shape)
      : options_(at::TensorOptions(dtype).device(device)),
        shape_(shape),
        tokens_(shape.samples * shape.length) {}

 protected:
  Comparison judge(std::string op, int roundings, const Pairs& pairs,
                   int64_t neighbours = 0) const {
    return judge_pairs(std::move(op), {options_.dtype().toScalarType(), roundings, neighbours},
                       pairs);
  }

  Tensor random(at::IntArrayRef sizes, double scale = 1) {
    return (at::randn(sizes, generator_) * scale).to(options_);
  }
  Tensor random_fp32(at::IntArrayRef sizes) {
    return at::randn(sizes, generator_).to(options_.device());
  }

  at::TensorOptions options_;
  CheckShape shape_;
  int64_t tokens_;
  at::Generator generator_ = at::detail::createCPUGenerator(/*seed_val=*/1);
};

/// What fp8 adds to bf16.
std::vector<Comparison> compare_fp8_with_references(c10::Device device, const CheckShape& shape);

}  // namespace endprompt::ops
