#include <cmath>

#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu_backward.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/randn.h>

#include "endprompt/ops/reference.h"
#include "endprompt/ops/self_check.h"
#include "ops/library_attention.h"
#include "support/devices.h"

namespace endprompt::ops {
namespace {

using Attend = std::function<Attended(const Qkv&, Mask)>;

Qkv random_inputs(int64_t queries, int64_t keys, int64_t size, const at::TensorOptions& options) {
  return {at::randn({2, queries, 6, size}, options), at::randn({2, keys, 2, size}, options),
          at::randn({2, keys, 2, size}, options)};
}

Qkv with_keys(const Qkv& x, int64_t begin, int64_t end) {
  return {x.q, x.k.slice(1, begin, end), x.v.slice(1, begin, end)};
}

/// Causal attention equals that over the earlier keys, unmasked, merged with that over the queries'
/// own. Autograd over the reference is the judge of both passes.
void expect_pieces_to_equal_the_whole(const Attend& attend, const Qkv& inputs) {
  const auto leaf = [](const Tensor& x) { return x.to(at::kDouble).requires_grad_(); };
  const Qkv exact{leaf(inputs.q), leaf(inputs.k), leaf(inputs.v)};
  const Tensor expected = reference::attention(exact);
  const Tensor incoming = at::randn(expected.sizes(), inputs.q.options());
  expected.backward(incoming.to(at::kDouble));

  const int64_t keys = inputs.k.size(1);
  const int64_t earlier = keys - inputs.q.size(1);
  const Attended far = attend(with_keys(inputs, 0, earlier), Mask::kNone);
  const Attended near = attend(with_keys(inputs, earlier, keys), Mask::kCausal);
  const AttentionOutput merged = merge(far, near);
  const Qkv of_far = far.backward(incoming, merged);
  const Qkv of_near = near.backward(incoming, merged);

  // Five roundings: the self-check's four, and the merge.
  const double tolerance = std::ldexp(5, inputs.q.scalar_type() == at::kFloat ? -17 : -8);
  EXPECT_LE(relative_error(merged.output, expected), tolerance);
  EXPECT_LE(relative_error(of_far.q.add(of_near.q), exact.q.grad()), tolerance);
  EXPECT_LE(relative_error(at::cat({of_far.k, of_near.k}, 1), exact.k.grad()), tolerance);
  EXPECT_LE(relative_error(at::cat({of_far.v, of_near.v}, 1), exact.v.grad()), tolerance);
  for (const Tensor& x : {merged.output, far.output, of_far.q, of_far.k, of_far.v})
    EXPECT_TRUE(x.is_contiguous());
}

class Attention : public test::OnEachDevice {
 protected:
  static at::TensorOptions options() { return at::TensorOptions(dtype()).device(device()); }
};
INSTANTIATE_TEST_SUITE_P(All, Attention, Attention::cases(), Attention::name);

TEST_P(Attention, TwoMergedPiecesEqualTheWhole) {
  for (const auto [queries, keys, size] : {std::array{70, 333, 64}, {131, 140, 10}, {1, 2, 128}})
    expect_pieces_to_equal_the_whole(attention, random_inputs(queries, keys, size, options()));
}

TEST_P(Attention, ACausalMaskEndsAtTheLastKey) {
  const Qkv inputs = random_inputs(70, 333, 64, options());
  const Attended whole = attention(inputs);
  const Attended far = attention(with_keys(inputs, 0, 263), Mask::kNone);
  const Attended near = attention(with_keys(inputs, 263, 333));
  const AttentionOutput merged = merge(far, near);
  const Tensor incoming = at::randn(inputs.q.sizes(), options());
  const double tolerance = std::ldexp(5, dtype() == at::kFloat ? -17 : -8);
  EXPECT_LE(relative_error(whole.output, merged.output), tolerance);
  EXPECT_LE(relative_error(whole.log_sum_exp, merged.log_sum_exp), 1e-5);
  EXPECT_LE(relative_error(
                whole.backward(incoming, whole).k,
                at::cat({far.backward(incoming, merged).k, near.backward(incoming, merged).k}, 1)),
            tolerance);
}

TEST_P(Attention, TheLogSumExpIsOfEachHeadsScaledScores) {
  const Qkv x = random_inputs(40, 40, 16, options());
  const Tensor scores =
      x.q.to(at::kDouble)
          .transpose(1, 2)
          .matmul(x.k.to(at::kDouble).repeat_interleave(3, 2).permute({0, 2, 3, 1}))
          .div(4);
  EXPECT_LE(relative_error(attention(x, Mask::kNone).log_sum_exp, scores.logsumexp(-1)), 1e-5);
  const std::vector<Segments> by_sample(2, Segments({0, 40, 80}, device()));
  EXPECT_LE(relative_error(segmented_attention(x, by_sample).log_sum_exp, attention(x).log_sum_exp),
            1e-5);
}

/// LibTorch's CPU kernel, with a GPU kernel's demands: whole multiples of 8 in a head, as many KV
/// heads as heads, and a log-sum-exp that is padded.
Attended demanding_kernel(const Qkv& x, Mask mask, double scale) {
  TORCH_CHECK(x.q.size(3) % 8 == 0 && x.q.size(2) == x.k.size(2));
  const auto swap = [](const Tensor& t) { return t.transpose(1, 2); };
  const bool causal = mask == Mask::kCausal;
  const auto [output, log_sum_exp] = at::_scaled_dot_product_flash_attention_for_cpu(
      swap(x.q), swap(x.k), swap(x.v), 0, causal, {}, scale);
  return {{swap(output), at::constant_pad_nd(log_sum_exp, {0, 5}, INFINITY).contiguous()},
          [=](const Tensor& gradient, const AttentionOutput& whole) {
            const auto [q, k, v] = at::_scaled_dot_product_flash_attention_for_cpu_backward(
                swap(gradient), swap(x.q), swap(x.k), swap(x.v), swap(whole.output),
                whole.log_sum_exp.slice(2, 0, -5), 0, causal, {}, scale);
            return Qkv{swap(q), swap(k), swap(v)};
          }};
}

// The GPU's path, as far as a CPU can follow it.
TEST(LibraryAttention, FitsAKernelToAnyShape) {
  const Attend attend = [](const Qkv& inputs, Mask mask) {
    return library_attention({demanding_kernel, /*takes_grouped_heads=*/false}, inputs, mask);
  };
  for (const c10::ScalarType dtype : {at::kFloat, at::kBFloat16}) {
    for (const int64_t size : {10, 16})
      expect_pieces_to_equal_the_whole(attend, random_inputs(70, 121, size, dtype));
  }
}

}  // namespace
}  // namespace endprompt::ops
