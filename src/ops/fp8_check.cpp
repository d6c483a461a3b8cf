#include "endprompt/base/math.h"
#include "endprompt/ops/projection.h"
#include "endprompt/ops/reference.h"
#include "ops/checker.h"

namespace endprompt::ops {
namespace {

// One rounding to fp8, counted in bf16's.
constexpr int kE4m3Roundings = 16;
constexpr int kE5m2Roundings = 32;

class Fp8Checker : Checker {
 public:
  using Checker::Checker;

  std::vector<Comparison> run() {
    return {fp8_projection(), norm_to_fp8(), swiglu_to_fp8(), swiglu_gradient_to_fp8(), amax()};
  }

 private:
  /// It comes last, and judges what the other kernels have measured too.
  Comparison amax() {
    const Tensor x = random({tokens_, 2 * shape_.width});
    const Tensor weight = random({x.size(1)});
    const RmsNormBackward io{
        random(x.sizes()), random_fp32(weight.sizes()), {}, {}, random_fp32({tokens_})};
    rms_norm_backward(x, weight, kEpsilon, io);
    amaxes_.emplace_back(io.amax, io.gradient.abs().amax(1));
    amaxes_.emplace_back(row_amax(x), x.abs().amax(1));
    return judge("amax", 2, amaxes_);
  }

  /// Rows for fp8, of `parts` parts that are each more than a tile wide.
  Tensor random_tiles(int64_t parts = 1) {
    return random({round_up(shape_.length, 16), parts * (round_up(shape_.width, 16) + 2048)});
  }
  static Tensor decoded(const Tensor& bytes, const Fp8& matrix) {
    return bytes.to(at::kFloat) * matrix.scale;
  }

  // Each of these runs twice: with no guess at its amax, and with the right one.
  Comparison norm_to_fp8() {
    const Tensor x = random_tiles();
    const Tensor residual = random_tiles();
    const Tensor weight = random({x.size(1)});
    const Tensor sum = x + residual;
    const Tensor expected = reference::rms_norm(leaf(sum), leaf(weight), kEpsilon);
    Pairs pairs{{x, sum}};
    Tensor amax;
    for (const Tensor& addend : {residual, Tensor()}) {
      const Fp8 output = rms_norm_to_fp8(x, weight, kEpsilon, addend, amax);
      pairs.emplace_back(decoded(output.by_row, output), expected);
      amaxes_.emplace_back(amax, expected.abs().max());
    }
    return judge("rms_norm to fp8", kE4m3Roundings, pairs);
  }

  Comparison swiglu_to_fp8() {
    const Tensor gate_up = random_tiles(2);
    const Tensor expected = reference::swiglu(leaf(gate_up));
    Pairs pairs;
    Tensor amax;
    for (int launch = 0; launch < 2; ++launch) {
      const Fp8 output = ops::swiglu_to_fp8(gate_up, amax);
      pairs.emplace_back(decoded(output.by_row, output), expected);
      amaxes_.emplace_back(amax, expected.abs().max());
    }
    return judge("swiglu to fp8", kE4m3Roundings, pairs);
  }

  Comparison swiglu_gradient_to_fp8() {
    const Tensor gate_up = random_tiles(2);
    const Tensor incoming = random_tiles() * 1e-6;
    const Tensor exact = leaf(gate_up);
    const Tensor expected_output = reference::swiglu(exact);
    const Tensor output_amax = expected_output.detach().abs().max().to(at::kFloat);
    const Tensor expected = gradients(expected_output, incoming, {exact})[0];
    Pairs pairs;
    Tensor amax;
    for (int launch = 0; launch < 2; ++launch) {
      const auto [gradient, output] =
          swiglu_backward_to_fp8(gate_up, incoming, output_amax, /*weights_train=*/true, amax);
      pairs.insert(pairs.end(), {{decoded(gradient.by_row, gradient), expected},
                                 {decoded(gradient.by_column, gradient).t(), expected},
                                 {decoded(output.by_column, output).t(), expected_output}});
      amaxes_.emplace_back(amax, expected.abs().max());
    }
    return judge("swiglu's gradient to fp8", kE5m2Roundings, pairs);
  }

  Comparison fp8_projection() {
    const Tensor x = random({round_up(tokens_, 16), round_up(shape_.width, 16)}, 30);
    const Tensor w = random({round_up(shape_.vocabulary, 16) + 2048, x.size(1)}, 0.02);
    const Tensor bias = random({w.size(0)});
    const Tensor incoming = random({x.size(0), w.size(0)}, 1e-6);
    const Tensor exact_x = reference::round_to_fp8(x, at::kFloat8_e4m3fn);
    const Tensor exact_w = reference::round_to_fp8(w, at::kFloat8_e4m3fn);
    const Tensor exact_incoming = reference::round_to_fp8(incoming, at::kFloat8_e5m2);
    ProjectionAmax amax;
    Projection projection(w, &amax);
    Pairs pairs{{projection.forward(x, bias), exact_x.mm(exact_w.t()) + bias}};
    const Tensor total = random_fp32(w.sizes());
    for (const bool blank : {true, false}) {
      pairs.emplace_back(projection.backward({incoming}, /*weight_trains=*/true),
                         exact_incoming.mm(exact_w));
      projection.add_weight_gradient(total, blank, {x});
    }
    pairs.emplace_back(total, 2 * exact_incoming.t().mm(exact_x));
    return judge("fp8 projection", 2,
                 pairs);  // Tensor cores add fp8 products at about bf16's precision.
  }

  Pairs amaxes_;
};

}  // namespace

std::vector<Comparison> compare_fp8_with_references(c10::Device device, const CheckShape& shape) {
  return Fp8Checker(device, at::kBFloat16, shape).run();
}

}  // namespace endprompt::ops
