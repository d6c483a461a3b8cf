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

Attended whole_attention(const Qkv& inputs) {
  return inputs.q.is_cpu() ? cpu_attention(inputs) : library_attention(inputs);
}

/// Cuts the queries along `dim` at `bounds`, and keys and values in proportion, and joins what
/// `attend(index, part)` makes of each part.
template <typename Attend>
Attended in_parts(const Qkv& inputs, int dim, const std::vector<int64_t>& bounds, Attend attend) {
  const auto part = [=](const Tensor& x, size_t index) {
    return x.slice(dim, bounds[index] * x.size(dim) / bounds.back(),
                   bounds[index + 1] * x.size(dim) / bounds.back());
  };
  const auto like = [](const Tensor& x) { return empty(x.sizes(), x.options()); };
  const Tensor output = like(inputs.q);
  std::vector<Attended> parts;
  for (size_t i = 0; i + 1 < bounds.size(); ++i) {
    parts.push_back(attend(i, Qkv{part(inputs.q, i), part(inputs.k, i), part(inputs.v, i)}));
    part(output, i).copy_(parts.back().output);
  }
  return {output, [=](const Tensor& gradient) {
            Qkv result{like(inputs.q), like(inputs.k), like(inputs.v)};
            for (size_t i = 0; i < parts.size(); ++i) {
              const Qkv own = parts[i].backward(part(gradient, i));
              for (const auto x : {&Qkv::q, &Qkv::k, &Qkv::v}) part(result.*x, i).copy_(own.*x);
            }
            return result;
          }};
}

Attended segmented_attention(const Qkv& inputs, std::span<const Segments> segments) {
  // Heads that share a KV head cannot be told apart, so an odd number of those is first repeated.
  const int64_t heads = inputs.q.size(2);
  const int64_t repeats =
      inputs.k.size(2) % std::ssize(segments) == 0 ? 1 : heads / inputs.k.size(2);
  const auto as_one_sample = [](const Tensor& x) { return x.flatten(0, 1).unsqueeze(0); };
  const auto spread = [&](const Tensor& x) {
    return as_one_sample(repeats == 1 ? x : x.repeat_interleave(repeats, 2));
  };
  const Qkv joined{as_one_sample(inputs.q), spread(inputs.k), spread(inputs.v)};

  const auto within = [&](size_t index, const Qkv& part) {
    if (flash_takes(part.q)) return library_packed_attention(part, segments[index]);
    return in_parts(part, 1, segments[index].bounds,
                    [](size_t, const Qkv& segment) { return whole_attention(segment); });
  };
  const Attended result = segments.size() == 1 || heads == 1
                              ? within(segments.size() - 1, joined)
                              : in_parts(joined, 2, {0, heads / 2, heads}, within);
  return {
      result.output.view(inputs.q.sizes()), [=](const Tensor& gradient) {
        const Qkv flat = result.backward(as_one_sample(gradient));
        const auto gathered = [&](const Tensor& x) {
          return (repeats == 1 ? x : x.unflatten(2, {-1, repeats}).sum(3)).view(inputs.k.sizes());
        };
        return Qkv{flat.q.view(inputs.q.sizes()), gathered(flat.k), gathered(flat.v)};
      }};
}

void check(const Qkv& inputs) {
  TORCH_CHECK(inputs.k.sizes() == inputs.v.sizes() && inputs.q.size(1) <= inputs.k.size(1) &&
              inputs.q.size(2) % inputs.k.size(2) == 0);
}

}  // namespace

Segments::Segments(std::vector<int64_t> ends, c10::Device device)
    : bounds(std::move(ends)),
      offsets(upload(std::vector<int32_t>(bounds.begin(), bounds.end()), device)) {
  for (size_t i = 1; i < bounds.size(); ++i) longest = std::max(longest, bounds[i] - bounds[i - 1]);
}

Attended attention(const Qkv& inputs, std::span<const Segments> segments) {
  check(inputs);
  TORCH_CHECK(inputs.q.size(1) == inputs.k.size(1) && segments.size() <= 2);
  const Profile::Span span("attention");
  Attended result =
      segments.empty() ? whole_attention(inputs) : segmented_attention(inputs, segments);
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
