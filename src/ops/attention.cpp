#include "endprompt/ops/attention.h"

#include "endprompt/ops/buffers.h"
#include "endprompt/ops/profile.h"
#include "ops/cpu/attention.h"
#include "ops/cpu/thin.h"
#include "ops/library_attention.h"

namespace endprompt::ops {
namespace {

using at::Tensor;

Tensor fp32_like(const Tensor& x) { return empty(x.sizes(), at::kFloat); }

cpu::Heads heads_of(const Tensor& x) {
  TORCH_CHECK(x.dim() == 4 && x.stride(3) == 1 && (x.size(2) == 1 || x.stride(2) == x.size(3)));
  return {x.data_ptr<float>(), x.size(0),   x.size(1),  x.size(2),
          x.size(3),           x.stride(0), x.stride(1)};
}

/// The CPU's kernels compute in fp32. This holds bf16 operands, widened, for as long as they run.
struct Widened {
  explicit Widened(const Qkv& inputs)
      : q(convert(inputs.q, at::kFloat)),
        k(convert(inputs.k, at::kFloat)),
        v(convert(inputs.v, at::kFloat)) {}

  cpu::Attention problem(const Tensor& output, const Tensor& log_sums) const {
    return {heads_of(q), heads_of(k), heads_of(v), heads_of(output), log_sums.data_ptr<float>()};
  }

  Tensor q, k, v;
};

Attended cpu_attention(const Qkv& inputs) {
  const c10::ScalarType dtype = inputs.q.scalar_type();
  Tensor output = fp32_like(inputs.q);
  const Tensor log_sums = empty({output.numel() / output.size(3)}, at::kFloat);
  const bool decoding = inputs.q.size(0) == 1 && inputs.q.size(1) == 1 && inputs.k.size(1) > 1;
  (decoding ? cpu::attend_last_token
            : cpu::attention_forward)(Widened(inputs).problem(output, log_sums));
  output = convert(output, dtype);
  return {output, [=](const Tensor& gradient) {
            const Qkv result{fp32_like(inputs.q), fp32_like(inputs.k), fp32_like(inputs.v)};
            cpu::attention_backward(Widened(inputs).problem(convert(output, at::kFloat), log_sums),
                                    {heads_of(convert(gradient, at::kFloat)), heads_of(result.q),
                                     heads_of(result.k), heads_of(result.v)});
            return Qkv{convert(result.q, dtype), convert(result.k, dtype),
                       convert(result.v, dtype)};
          }};
}

void check(const Qkv& inputs) {
  TORCH_CHECK(inputs.k.sizes() == inputs.v.sizes() && inputs.q.size(1) <= inputs.k.size(1) &&
              inputs.q.size(2) % inputs.k.size(2) == 0);
}

}  // namespace

Attended attention(const Qkv& inputs) {
  check(inputs);
  TORCH_CHECK(inputs.q.size(1) == inputs.k.size(1));
  const Profile::Span span("attention");
  Attended result = inputs.q.is_cpu() ? cpu_attention(inputs) : library_attention(inputs);
  return {result.output, [backward = std::move(result.backward)](const Tensor& gradient) {
            const Profile::Span span("attention");
            return backward(gradient);
          }};
}

Tensor cached_attention(const Qkv& inputs) {
  check(inputs);
  return inputs.q.is_cpu() ? cpu_attention(inputs).output : library_cached_attention(inputs);
}

}  // namespace endprompt::ops
