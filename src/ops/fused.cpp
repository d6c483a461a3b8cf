#include "endprompt/ops/fused.h"

#include <cmath>

#include "endprompt/base/math.h"
#include "endprompt/ops/buffers.h"
#include "ops/launching.h"

namespace endprompt::ops {
namespace {

Grid flat_grid(const Tensor& flat) { return {ceil_div(flat.numel(), kFlatRow), kFlatRow}; }

kernels::StateRounding narrow(RoundingKey rounding) {
  return {static_cast<uint32_t>(rounding.key), static_cast<uint32_t>(rounding.first_index)};
}

void turn(const Tensor& x, const Rotation& rotation, const Tensor& out, float direction) {
  TORCH_CHECK(x.dim() == 3 && x.sizes() == out.sizes());
  const int64_t angles = x.size(0) * x.size(2) / 2;
  launch("rope", x, {x.size(0), x.size(1) * x.size(2) / 2}, [&]<typename T>(T) {
    return kernels::Rotate<T>{rows_of<T>(x), rows_of<T>(out), elements<float>(rotation.cos, angles),
                              elements<float>(rotation.sin, angles), direction};
  });
}

}  // namespace

Tensor rms_norm(const Tensor& x, const Tensor& weight, double epsilon, const Tensor& residual) {
  Tensor output = empty(x.sizes(), x.options());
  const int64_t width = x.size(-1);
  launch("rms_norm", x, {x.numel() / width, width}, [&]<typename T>(T) {
    return kernels::RmsNorm<T>{rows_of<T>(x),
                               elements<T>(residual, x.numel()),
                               elements<T>(weight, width),
                               {output.data_ptr<T>(), {}},
                               float(epsilon)};
  });
  return output;
}

void rms_norm_backward(const Tensor& x, const Tensor& weight, double epsilon,
                       const RmsNormBackward& io) {
  TORCH_CHECK(x.sizes() == io.gradient.sizes());
  const int64_t width = x.size(-1);
  const int64_t rows = x.numel() / width;
  const int64_t groups = ceil_div(rows, kernels::RmsNormBackward<float>::kGroup);
  const Tensor partials = empty({groups, width}, x.options().dtype(at::kFloat));
  launch("rms_norm", x, {groups, width}, [&]<typename T>(T) {
    return kernels::RmsNormBackward<T>{rows_of<T>(x),
                                       elements<T>(weight, width),
                                       rows_of<T>(io.gradient),
                                       elements<T>(io.bypass, x.numel()),
                                       elements<T>(io.output, x.numel()),
                                       elements<float>(io.amax, rows),
                                       partials.data_ptr<float>(),
                                       rows,
                                       float(epsilon)};
  });
  if (io.weight_gradient.defined()) io.weight_gradient.add_(partials.sum(0));
}

void rotate(const Tensor& x, const Rotation& rotation, const Tensor& out) {
  turn(x, rotation, out, 1);
}

void rotate_backward(const Tensor& gradient, const Rotation& rotation, const Tensor& out) {
  turn(gradient, rotation, out, -1);
}

Tensor swiglu(const Tensor& gate_up) {
  const Grid grid{gate_up.size(0), gate_up.size(1) / 2};
  Tensor output = empty({grid.rows, grid.width}, gate_up.options());
  launch("swiglu", gate_up, grid, [&]<typename T>(T) {
    return kernels::Swiglu<T>{
        elements<T>(gate_up, 2 * output.numel()), {output.data_ptr<T>(), {}}, grid.width};
  });
  return output;
}

void swiglu_backward(const Tensor& gate_up, const Tensor& gradient) {
  const Grid grid{gate_up.size(0), gate_up.size(1) / 2};
  launch("swiglu", gate_up, grid, [&]<typename T>(T) {
    const int64_t count = grid.rows * grid.width;
    return kernels::SwigluBackward<T>{elements<T>(gate_up, 2 * count), elements<T>(gradient, count),
                                      grid.width};
  });
}

void cross_entropy(const Tensor& logits, const Tensor& targets, const Tensor& weights,
                   const Tensor& losses) {
  const Grid grid{logits.size(0), logits.size(1)};
  launch("cross_entropy", logits, grid, [&]<typename T>(T) {
    return kernels::CrossEntropy<T>{
        elements<T>(logits, logits.numel()), elements<int64_t>(targets, grid.rows),
        elements<float>(weights, grid.rows), elements<float>(losses, grid.rows), grid.width};
  });
}

void kl_divergence(const Tensor& logits, const Tensor& teacher_logits, const Tensor& weights,
                   const Tensor& losses) {
  const Grid grid{logits.size(0), logits.size(1)};
  launch("kl_divergence", logits, grid, [&]<typename T>(T) {
    return kernels::KlDivergence<T>{
        elements<T>(logits, logits.numel()), elements<T>(teacher_logits, logits.numel()),
        elements<float>(weights, grid.rows), elements<float>(losses, grid.rows), grid.width};
  });
}

Tensor sum_of_squares(const Tensor& flat) {
  const Grid grid = flat_grid(flat);
  const Tensor partials = empty({grid.rows}, flat.options().dtype(at::kFloat));
  launch("gradient_norm", flat, grid, [&]<typename T>(T) {
    return kernels::SumOfSquares<T>{elements<T>(flat, flat.numel()), partials.data_ptr<float>(),
                                    flat.numel()};
  });
  return partials.sum(at::kDouble);
}

void accumulate(const Tensor& total, const Tensor& addend, RoundingKey rounding) {
  const int64_t size = total.numel();
  launch("accumulate", total, flat_grid(total), [&]<typename T>(T) {
    return kernels::Accumulate<T>{elements<T>(total, size), elements<float>(addend, size), size,
                                  narrow(rounding)};
  });
}

void adamw(const AdamWState& state, const AdamWStep& step) {
  const int64_t size = state.weights.numel();
  const auto debias = [&](double beta) { return 1 - std::pow(beta, double(step.count)); };
  const auto kernel = [&]<typename T, typename G>(T, G) -> Kernel {
    return kernels::AdamW<T, G>{.weights = elements<T>(state.weights, size),
                                .gradient = elements<G>(state.gradient, size),
                                .first_moment = elements<T>(state.first_moment, size),
                                .second_moment = elements<T>(state.second_moment, size),
                                .working_copy = elements<Bf16>(state.working_copy, size),
                                .size = size,
                                .rounding = narrow(step.rounding),
                                .gradient_norm = elements<float>(step.gradient_norm, 1),
                                .max_norm = step.max_norm > 0 ? float(step.max_norm) : INFINITY,
                                .first_rate = float(1 - AdamWStep::kBeta1),
                                .second_rate = float(1 - AdamWStep::kBeta2),
                                .retention = float(1 - step.learning_rate * step.weight_decay),
                                .step_size = float(step.learning_rate / debias(AdamWStep::kBeta1)),
                                .unbias = float(1 / std::sqrt(debias(AdamWStep::kBeta2))),
                                .epsilon = float(AdamWStep::kEpsilon)};
  };
  launch("adamw", state.weights, flat_grid(state.weights), [&](auto type) {
    return state.gradient.scalar_type() == at::kFloat ? kernel(type, float{}) : kernel(type, type);
  });
}

}  // namespace endprompt::ops
