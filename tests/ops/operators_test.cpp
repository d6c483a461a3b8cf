#include <cmath>

#include <ATen/ops/full.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>

#include "endprompt/ops/buffers.h"
#include "endprompt/ops/fused.h"
#include "endprompt/ops/self_check.h"
#include "ops/cpu/gemm.h"
#include "ops/library_attention.h"
#include "support/devices.h"
#include "support/refusal.h"

namespace endprompt::ops {
namespace {

class Operators : public test::OnEachDevice {};
INSTANTIATE_TEST_SUITE_P(All, Operators, Operators::cases(), Operators::name);

TEST_P(Operators, MatchTheirTwins) {
  std::vector<CheckShape> shapes(kCheckShapes.begin(), kCheckShapes.end());
  shapes.push_back({1, 2, 1, 1, 4, 3, 5});         // Smaller than one vector.
  shapes.push_back({2, 129, 6, 2, 64, 576, 385});  // One past a block of keys and a slab.
  shapes.push_back({1, 301, 7, 1, 34, 515, 97});   // A group that does not divide a block.
  std::vector precisions{precision()};
  if (precision() == Precision::kBf16 && supports(device(), Precision::kFp8))
    precisions.push_back(Precision::kFp8);
  for (const Precision each : precisions) {
    for (const CheckShape& shape : shapes) {
      for (const Comparison& check : compare_with_twins(device(), each, shape)) {
        EXPECT_TRUE(check.passed()) << check.op << " at length " << shape.length << ": "
                                    << check.error << " > " << check.tolerance;
      }
    }
  }
}

TEST_P(Operators, QuantizingKeepsZerosAndNans) {
  const Tensor x = at::zeros({16, 32}, at::TensorOptions(dtype()).device(device()));
  const auto restored = [&] {
    const Fp8 result = quantize(x, {}, {.by_row = true});
    return result.by_row.to(at::kFloat).mul(result.scale);
  };
  EXPECT_EQ(restored().count_nonzero().item<int64_t>(), 0);
  for (const float poison : {NAN, INFINITY}) {
    x[3][5].fill_(poison);
    EXPECT_TRUE(restored()[3][5].isnan().item<bool>());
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

// The GPU's path, as far as a CPU can follow it.
TEST(LibraryAttention, AgreesWithTheBlockedKernel) {
  for (const int64_t kv_heads : {2, 6}) {
    const auto parts =
        at::randn({2, 70, 6 + 2 * kv_heads, 16}).split_with_sizes({6, kv_heads, kv_heads}, 2);
    const Tensor incoming = at::randn(parts[0].sizes());
    for (const auto& [dtype, tolerance] : {std::pair(at::kFloat, 1e-5), {at::kBFloat16, 0x1p-6}}) {
      const Qkv inputs{parts[0].to(dtype), parts[1].to(dtype), parts[2].to(dtype)};
      const Attended expected = attention(inputs);
      const Attended actual = library_attention(inputs);
      const Qkv wanted = expected.backward(incoming.to(dtype));
      const Qkv got = actual.backward(incoming.to(dtype));
      const Tensor cached = library_cached_attention({inputs.q.slice(1, 51), inputs.k, inputs.v});
      for (const auto& [a, b] : {std::pair(actual.output, expected.output),
                                 {got.q, wanted.q},
                                 {got.k, wanted.k},
                                 {got.v, wanted.v},
                                 {cached, expected.output.slice(1, 51)}}) {
        EXPECT_TRUE(a.is_contiguous());
        EXPECT_LE(relative_error(a, b), tolerance);
      }
    }
  }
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
  const GpuCensus broken{0, true, "driver too old"};
  EXPECT_THAT([&] { choose_device({}, broken); }, test::Refuses("driver too old", "cpu"));
  EXPECT_THAT([] { choose_device(DeviceKind::kCuda, {0, false, "none"}); }, test::Refuses("cuda"));
  EXPECT_EQ(choose_device(DeviceKind::kCpu, broken), DeviceKind::kCpu);
  EXPECT_EQ(choose_device({}, {0, false, "none"}), DeviceKind::kCpu);
  EXPECT_EQ(choose_device({}, {8, true, ""}), DeviceKind::kCuda);
}

}  // namespace
}  // namespace endprompt::ops
