#include <cmath>
#include <ranges>

#include <ATen/Context.h>
#include <ATen/ops/full.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>

#include "endprompt/ops/buffers.h"
#include "endprompt/ops/fp8.h"
#include "endprompt/ops/head_loss.h"
#include "endprompt/ops/matmul.h"
#include "endprompt/ops/self_check.h"
#include "ops/cpu/gemm.h"
#include "support/devices.h"
#include "support/refusal.h"

namespace endprompt::ops {
namespace {

class Operators : public test::OnEachDevice {};
INSTANTIATE_TEST_SUITE_P(All, Operators, Operators::cases(), Operators::name);

TEST_P(Operators, MatchTheirReferences) {
  std::vector<CheckShape> shapes(kCheckShapes.begin(), kCheckShapes.end());
  shapes.push_back({1, 2, 1, 1, 4, 3, 5});         // Smaller than one vector.
  shapes.push_back({2, 129, 6, 2, 64, 576, 385});  // One past a block of keys and a slab.
  shapes.push_back({1, 301, 7, 1, 34, 515, 97});   // A group that does not divide a block.
  std::vector precisions{precision()};
  if (precision() == Precision::kBf16 && supports(device(), Precision::kFp8))
    precisions.push_back(Precision::kFp8);
  for (const Precision each : precisions) {
    for (const CheckShape& shape : shapes) {
      for (const Comparison& check : compare_with_references(device(), each, shape)) {
        EXPECT_TRUE(check.passed()) << check.op << " at length " << shape.length << ": "
                                    << check.error << " > " << check.tolerance;
      }
    }
  }
}

TEST_P(Operators, QuantizingKeepsZerosAndNans) {
  const Tensor x = at::zeros({16, 32}, at::TensorOptions(dtype()).device(device()));
  const auto restored = [&] {
    const Fp8 result = quantize(x, row_amax(x).max(), {.by_row = true});
    return result.by_row.to(at::kFloat).mul(result.scale);
  };
  EXPECT_EQ(restored().count_nonzero().item<int64_t>(), 0);
  for (const float poison : {NAN, INFINITY}) {
    x[3][5].fill_(poison);
    EXPECT_TRUE(restored()[3][5].isnan().item<bool>());
  }
}

TEST_P(Operators, AScaleIsTheLeastPowerThatFits) {
  const auto scale_for = [&](float amax, bool wide_range) {
    const Tensor x = at::zeros({16, 16}, at::TensorOptions(dtype()).device(device()));
    return quantize(x, at::full({}, amax, device()), {.wide_range = wide_range})
        .scale.item<float>();
  };
  EXPECT_EQ(scale_for(448, false), 1);
  EXPECT_EQ(scale_for(449, false), 2);
  EXPECT_EQ(scale_for(224, false), 0.5);
  EXPECT_EQ(scale_for(3585, true), 1);
  EXPECT_EQ(scale_for(3584, true), 0.0625);
  EXPECT_EQ(scale_for(57345, true), 16);
  EXPECT_EQ(scale_for(INFINITY, true), INFINITY);
}

TEST_P(Operators, AGuessAtTheAmaxChangesNoBit) {
  at::manual_seed(1);
  const auto random = [&](at::IntArrayRef sizes) { return at::randn(sizes).to(device(), dtype()); };
  const Tensor gate_up = random({32, 96});
  const Tensor x = random({32, 48});
  const Tensor weight = random({48});
  const Tensor output_amax = row_amax(swiglu(gate_up)).max();
  const auto results = [&](float guess) {
    std::vector<Tensor> all(3, at::full({}, guess, device()));
    const Tensor sum = x.clone();
    const Fp8 normed = rms_norm_to_fp8(sum, weight, 1e-5, x, all[0]);
    const Fp8 gated = swiglu_to_fp8(gate_up, all[1]);
    const auto [gradient, output] = swiglu_backward_to_fp8(gate_up, x, output_amax, true, all[2]);
    all.insert(all.end(), {sum, normed.by_row, normed.scale, gated.by_row, gated.scale,
                           gradient.by_row, gradient.by_column, gradient.scale, output.by_column});
    return all;
  };
  const std::vector<Tensor> expected = results(0);
  std::vector<float> guesses{1e-9, 1e9, INFINITY, NAN};
  for (int i = 0; i < 3; ++i) guesses.push_back(expected[i].item<float>());
  for (const float guess : guesses) {
    for (const auto& [actual, wanted] : std::views::zip(results(guess), expected))
      EXPECT_TRUE(actual.to(at::kFloat).equal(wanted.to(at::kFloat))) << guess;
  }
}

TEST_P(Operators, AStepWithANonFiniteNormOnlyClearsTheGradient) {
  for (const float norm : {NAN, INFINITY}) {
    const auto ones = [&] { return at::ones({37}, at::TensorOptions(dtype()).device(device())); };
    const AdamWState state{ones(), ones().fill_(norm), ones(), ones()};
    adamw(state, {1, 0.5, 0.1, 1, at::full({}, norm, device())});
    EXPECT_TRUE(state.weights.equal(ones()));
    EXPECT_TRUE(state.first_moment.equal(ones()));
    EXPECT_TRUE(state.second_moment.equal(ones()));
    EXPECT_TRUE(state.gradient.equal(ones().zero_()));
  }
}

TEST_P(Operators, TinyAddendsAddUpWhereverTheTensorIsCut) {
  const auto options = at::TensorOptions(dtype()).device(device());
  const Tensor whole = at::ones({20001}, options);
  const Tensor in_parts = whole.clone();
  const Tensor addend = at::full({20001}, 1e-4, device());  // An 80th of bf16's step at 1.
  for (uint64_t key = 0; key < 200; ++key) {
    accumulate(whole, addend, {key * 7919, 0});
    accumulate(in_parts.slice(0, 0, 77), addend.slice(0, 0, 77), {key * 7919, 0});
    accumulate(in_parts.slice(0, 77), addend.slice(0, 77), {key * 7919, 77});
  }
  EXPECT_TRUE(whole.equal(in_parts));
  // Each element's sum deviates by 0.012, so the mean of 20001 by under 1e-4.
  EXPECT_NEAR(whole.to(at::kDouble).mean().item<double>(), 1.02, 4e-4);
}

TEST_P(Operators, AccumulatingKeepsEveryNan) {
  const Tensor total = at::zeros({4096}, at::TensorOptions(dtype()).device(device()));
  const Tensor widest_nan = at::full({4096}, 0x7fffffff, at::kInt).view(at::kFloat).to(device());
  accumulate(total, widest_nan, {});
  EXPECT_TRUE(total.isnan().all().item<bool>());
}

// Any loss, on sizes that cross the edges of the tiles in which some processors widen bf16.
TEST_P(Operators, TheHeadTakesAnyLoss) {
  const auto options = at::TensorOptions(dtype()).device(device());
  const Tensor hidden = at::randn({1100, 40}, options);
  const Tensor head = at::randn({1030, 40}, options);
  const Tensor weights = at::randn({1100, 1}, options);
  const Loss weighted_squares = [&](Range rows, const Tensor& logits, const Tensor& losses) {
    const Tensor weight = weights.slice(0, rows.begin, rows.end);
    losses.copy_(logits.to(at::kFloat).square().mul(weight.abs()).sum(1).div(2));
    logits.mul_(weight.abs());
  };
  const Tensor logits = hidden.to(at::kDouble).mm(head.to(at::kDouble).t());
  const Tensor gradient = logits.mul(weights.abs());
  const double tolerance = dtype() == at::kFloat ? 1e-5 : 3 * 0x1p-8;  // Three roundings.
  for (const int64_t chunk_rows : {300, 2000}) {
    const Tensor head_gradient = at::zeros(head.sizes(), device());
    const HeadLoss result = head_loss(hidden, head, weighted_squares, head_gradient, chunk_rows);
    EXPECT_LE(relative_error(result.loss, logits.mul(gradient).sum().div(2)), tolerance);
    EXPECT_LE(relative_error(result.hidden_gradient, gradient.mm(head.to(at::kDouble))), tolerance);
    EXPECT_LE(relative_error(head_gradient, gradient.t().mm(hidden.to(at::kDouble))), tolerance);
  }
}

TEST_P(Operators, AProductAddsItsBias) {
  const auto options = at::TensorOptions(dtype()).device(device());
  const Tensor x = at::randn({30, 1030}, options);
  const Tensor weight = at::randn({1030, 1030}, options);
  const Tensor bias = at::randn({1030}, options).mul(30);
  EXPECT_LE(relative_error(linear(x, weight, bias),
                           x.to(at::kDouble).mm(weight.to(at::kDouble).t()).add(bias)),
            dtype() == at::kFloat ? 1e-5 : 0x1p-8);
}

TEST(SelfCheck, NanNeverPasses) {
  const Tensor values = at::ones({40});
  values[17].fill_(NAN);
  EXPECT_FALSE((Comparison{"", relative_error(values, at::ones({40})), 1e9}.passed()));
  EXPECT_FALSE((Comparison{"", relative_error(at::ones({40}), values), 1e9}.passed()));
}

// matmul takes this path on AMD processors only, so it is also tested directly.
TEST(BlockedGemm, MatchesAtenInEveryLayout) {
  const auto view = [](const Tensor& x) {
    return cpu::Matrix{x.data_ptr<float>(), x.size(0), x.size(1), x.stride(0), x.stride(1)};
  };
  for (const auto [m, k, n] :
       {std::array<int64_t, 3>{1, 1, 1}, {1, 300, 7}, {97, 1, 65}, {5, 9, 1}, {193, 513, 449}}) {
    for (int variant = 0; variant < 8; ++variant) {
      const Tensor a = (variant & 1) != 0 ? at::randn({k, m}).t() : at::randn({m, k});
      const Tensor b = (variant & 2) != 0 ? at::randn({n, k}).t() : at::randn({k, n});
      const bool accumulate = (variant & 4) != 0;
      const Tensor c = accumulate ? at::randn({m, n}) : at::full({m, n}, NAN);
      const Tensor expected = accumulate ? c.addmm(a, b) : a.mm(b);
      cpu::blocked_gemm(view(c), view(a), view(b), accumulate);
      EXPECT_LE(relative_error(c, expected), 1e-5) << m << 'x' << k << 'x' << n << ' ' << variant;
    }
  }
}

TEST(Buffers, AreReusedButNeverShared) {
  const void* first = empty({1 << 20}, at::kFloat).data_ptr();
  const Tensor again = empty({1 << 20}, at::kFloat);
  EXPECT_EQ(again.data_ptr(), first);
  EXPECT_NE(empty({1 << 20}, at::kFloat).data_ptr(), first);
}

TEST(ChooseDevice, NeverFallsBackFromAnUnusableGpu) {
  const VisibleGpus broken{0, true, "driver too old"};
  EXPECT_THAT([&] { choose_device({}, broken); }, test::Refuses("driver too old", "cpu"));
  EXPECT_THAT([] { choose_device(DeviceKind::kCuda, {0, false, "none"}); }, test::Refuses("cuda"));
  EXPECT_EQ(choose_device(DeviceKind::kCpu, broken), DeviceKind::kCpu);
  EXPECT_EQ(choose_device({}, {0, false, "none"}), DeviceKind::kCpu);
  EXPECT_EQ(choose_device({}, {8, true, ""}), DeviceKind::kCuda);
}

}  // namespace
}  // namespace endprompt::ops
