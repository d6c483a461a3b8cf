#include "endprompt/ops/fp8.h"

#include "endprompt/base/math.h"
#include "endprompt/ops/buffers.h"
#include "ops/launching.h"

namespace endprompt::ops {
namespace {

using kernels::Fp8Output;

/// A new matrix on the device of `like`, for a kernel to fill.
class Fp8Target {
 public:
  Fp8Target(const Tensor& like, int64_t rows, int64_t width, Fp8Layout layout)
      : rows_(rows),
        width_(width),
        wide_range_(layout.wide_range),
        fp32_(like.options().dtype(at::kFloat)) {
    TORCH_CHECK(rows % 16 == 0 && width % 16 == 0, "fp8 needs multiples of 16, found ", rows,
                " by ", width);
    const auto fp8 = fp32_.dtype(wide_range_ ? at::kFloat8_e5m2 : at::kFloat8_e4m3fn);
    matrix_ = {layout.by_row ? empty({rows, width}, fp8) : Tensor(),
               layout.by_column ? empty({width, rows}, fp8) : Tensor(), empty({}, fp32_)};
  }

  const Fp8& matrix() const { return matrix_; }
  Grid rows() const { return {rows_, width_}; }
  Grid tiles() const {
    using kernels::Tile;
    return {rows_ / Tile::kRows * ceil_div(width_, Tile::kWidth), std::min(width_, Tile::kWidth)};
  }

  Fp8Output scaled_for(const Tensor& amax, const Tensor& guess = {},
                       const Tensor& found = {}) const {
    const auto bytes = [](const Tensor& part) {
      return part.defined() ? static_cast<uint8_t*>(part.data_ptr()) : nullptr;
    };
    return {.by_row = bytes(matrix_.by_row),
            .by_column = bytes(matrix_.by_column),
            .scale = matrix_.scale.data_ptr<float>(),
            .rows = rows_,
            .width = width_,
            .wide_range = wide_range_,
            .amax = elements<float>(amax, 1),
            .guess = elements<float>(guess, 1),
            .found = found.defined() ? found.data_ptr<float>() : nullptr};
  }

  /// Launches `make(T{}, output)` with a guess at the amax, and again with the true one. The host
  /// does not wait to learn whether the second launch has anything to do.
  template <typename Make>
  const Fp8& fill(const char* name, const Tensor& input, Grid grid, Tensor& amax, Make make) const {
    const auto run = [&](const Fp8Output& output) {
      launch(name, input, grid, [&](auto type) { return make(type, output); });
    };
    const Tensor guess = amax.defined() ? amax : zeros({}, fp32_);
    const Tensor found = empty({grid.rows}, fp32_);
    run(scaled_for(guess, {}, found));
    amax = found.max();
    run(scaled_for(amax, guess, found));
    return matrix_;
  }

 private:
  int64_t rows_;
  int64_t width_;
  bool wide_range_;
  at::TensorOptions fp32_;
  Fp8 matrix_;
};

}  // namespace

Tensor row_amax(const Tensor& x) {
  const Grid grid{x.size(0), x.size(1)};
  Tensor amax = empty({grid.rows}, x.options().dtype(at::kFloat));
  launch("quantize", x, grid, [&]<typename T>(T) {
    return kernels::RowAmax<T>{elements<T>(x, x.numel()), amax.data_ptr<float>(), grid.width};
  });
  return amax;
}

Fp8 quantize(const Tensor& x, const Tensor& amax, Fp8Layout layout) {
  const Fp8Target target(x, x.size(0), x.size(1), layout);
  launch("quantize", x, target.tiles(), [&]<typename T>(T) {
    return kernels::Quantize<T>{elements<T>(x, x.numel()), target.scaled_for(amax)};
  });
  return target.matrix();
}

Fp8 rms_norm_to_fp8(const Tensor& x, const Tensor& weight, double epsilon, const Tensor& residual,
                    Tensor& amax) {
  const Fp8Target target(x, x.size(0), x.size(1), {.by_row = true});
  return target.fill(
      "rms_norm", x, target.rows(), amax, [&]<typename T>(T, const Fp8Output& output) {
        const bool first_launch = output.guess == nullptr;
        return kernels::RmsNorm<T>{rows_of<T>(x),
                                   first_launch ? elements<T>(residual, x.numel()) : nullptr,
                                   elements<T>(weight, x.size(1)),
                                   {nullptr, output},
                                   float(epsilon)};
      });
}

Fp8 swiglu_to_fp8(const Tensor& gate_up, Tensor& amax) {
  const Fp8Target target(gate_up, gate_up.size(0), gate_up.size(1) / 2, {.by_row = true});
  return target.fill("swiglu", gate_up, target.rows(), amax,
                     [&]<typename T>(T, const Fp8Output& output) {
                       return kernels::Swiglu<T>{
                           elements<T>(gate_up, gate_up.numel()), {nullptr, output}, output.width};
                     });
}

SwigluBackwardFp8 swiglu_backward_to_fp8(const Tensor& gate_up, const Tensor& gradient,
                                         const Tensor& output_amax, bool weights_train,
                                         Tensor& amax) {
  const int64_t rows = gradient.size(0);
  const int64_t width = gradient.size(1);
  const Fp8Target output(gradient, rows, width, {.by_column = weights_train});
  const Fp8Target target(gradient, rows, 2 * width,
                         {.by_row = true, .by_column = weights_train, .wide_range = true});
  target.fill("swiglu", gate_up, output.tiles(), amax,
              [&]<typename T>(T, const Fp8Output& of_gate_up) {
                return kernels::SwigluBackwardToFp8<T>{elements<T>(gate_up, 2 * rows * width),
                                                       elements<T>(gradient, rows * width),
                                                       of_gate_up, output.scaled_for(output_amax)};
              });
  return {target.matrix(), output.matrix()};
}

}  // namespace endprompt::ops
