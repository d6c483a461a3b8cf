#include "endprompt/ops/fused.h"

#include <cmath>

#include "endprompt/base/math.h"
#include "endprompt/ops/buffers.h"
#include "endprompt/ops/profile.h"
#include "ops/cuda/runtime.h"
#include "ops/kernels/kernel.h"

namespace endprompt::ops {
namespace {

/// Launches `make(T{})`, where T is the element type of `x`, on the device of `x`.
template <typename Make>
void launch(const char* name, const Tensor& x, Grid grid, Make make) {
  const Profile::Span span(name);
  const Kernel kernel =
      x.scalar_type() == at::kFloat ? Kernel(make(float{})) : Kernel(make(Bf16{}));
  if constexpr (cuda::kCompiled) {
    if (x.is_cuda()) return cuda::launch(kernel, grid, cuda::current_stream());
  }
  TORCH_CHECK(x.is_cpu());
  cpu::launch(kernel, grid);
}

/// The elements of a contiguous tensor that must hold `count` of them, or null if it is undefined.
template <typename T>
T* elements(const Tensor& x, int64_t count) {
  if (!x.defined()) return nullptr;
  TORCH_CHECK(x.is_contiguous() && x.numel() == count, "expected ", count,
              " contiguous elements, found sizes ", x.sizes(), " and strides ", x.strides());
  return x.data_ptr<T>();
}

template <typename T>
Rows<T> rows_of(const Tensor& x) {
  const int64_t width = x.size(-1);
  const int64_t run = x.dim() == 3 ? x.size(1) : 1;
  TORCH_CHECK((x.dim() == 2 || x.dim() == 3) && x[0].is_contiguous(), "expected rows, found sizes ",
              x.sizes(), " and strides ", x.strides());
  return {x.data_ptr<T>(), width, run, x.stride(0)};
}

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

Tensor rms_norm(const Tensor& x, const Tensor& weight, double epsilon, const Tensor& residual,
                const Tensor& amax) {
  Tensor output = empty(x.sizes(), x.options());
  const int64_t width = x.size(-1);
  launch("rms_norm", x, {x.numel() / width, width}, [&]<typename T>(T) {
    return kernels::RmsNorm<T>{
        rows_of<T>(x),        elements<T>(residual, x.numel()),         elements<T>(weight, width),
        output.data_ptr<T>(), elements<float>(amax, x.numel() / width), float(epsilon)};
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

Tensor swiglu(const Tensor& gate_up, const Tensor& amax) {
  const Grid grid{gate_up.size(0), gate_up.size(1) / 2};
  Tensor output = empty({grid.rows, grid.width}, gate_up.options());
  launch("swiglu", gate_up, grid, [&]<typename T>(T) {
    return kernels::Swiglu<T>{elements<T>(gate_up, 2 * output.numel()), output.data_ptr<T>(),
                              elements<float>(amax, grid.rows), grid.width};
  });
  return output;
}

void swiglu_backward(const Tensor& gate_up, const Tensor& gradient, const Tensor& amax) {
  const Grid grid{gate_up.size(0), gate_up.size(1) / 2};
  launch("swiglu", gate_up, grid, [&]<typename T>(T) {
    const int64_t count = grid.rows * grid.width;
    return kernels::SwigluBackward<T>{elements<T>(gate_up, 2 * count), elements<T>(gradient, count),
                                      elements<float>(amax, grid.rows), grid.width};
  });
}

Tensor row_amax(const Tensor& x) {
  const Grid grid{x.size(0), x.size(1)};
  Tensor amax = empty({grid.rows}, x.options().dtype(at::kFloat));
  launch("quantize", x, grid, [&]<typename T>(T) {
    return kernels::RowAmax<T>{elements<T>(x, x.numel()), amax.data_ptr<float>(), grid.width};
  });
  return amax;
}

Fp8 quantize(const Tensor& x, const Tensor& amax, Fp8Layout layout) {
  using Tiles = kernels::Quantize<float>;
  const int64_t rows = x.size(0);
  const int64_t width = x.size(1);
  TORCH_CHECK(rows % 16 == 0 && width % 16 == 0, "fp8 needs multiples of 16, found ", x.sizes());
  const auto fp32 = x.options().dtype(at::kFloat);
  const auto fp8 = x.options().dtype(layout.wide_range ? at::kFloat8_e5m2 : at::kFloat8_e4m3fn);
  Fp8 result{layout.by_row ? empty({rows, width}, fp8) : Tensor(),
             layout.by_column ? empty({width, rows}, fp8) : Tensor(), empty({}, fp32)};
  const auto bytes = [](const Tensor& part) {
    return part.defined() ? static_cast<uint8_t*>(part.data_ptr()) : nullptr;
  };
  const Grid grid{rows / Tiles::kTileRows * ceil_div(width, Tiles::kTileWidth),
                  std::min(width, Tiles::kTileWidth)};
  launch("quantize", x, grid, [&]<typename T>(T) {
    return kernels::Quantize<T>{elements<T>(x, x.numel()),
                                elements<float>(amax, 1),
                                bytes(result.by_row),
                                bytes(result.by_column),
                                result.scale.data_ptr<float>(),
                                rows,
                                width,
                                layout.wide_range};
  });
  return result;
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
