#include "endprompt/ops/attention.h"

#include <ranges>

#include <ATen/ops/cat.h>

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
  Widened(const Qkv& inputs, const AttentionOutput& result)
      : q(convert(inputs.q, at::kFloat)),
        k(convert(inputs.k, at::kFloat)),
        v(convert(inputs.v, at::kFloat)),
        output(convert(result.output, at::kFloat)),
        log_sum_exp(result.log_sum_exp.contiguous()) {}

  cpu::Attention problem(Mask mask) const {
    return {heads_of(q),
            heads_of(k),
            heads_of(v),
            heads_of(output),
            log_sum_exp.data_ptr<float>(),
            mask == Mask::kCausal};
  }

  Tensor q, k, v, output, log_sum_exp;
};

/// Room for the result of queries `q`, with the output in `dtype`.
AttentionOutput output_for(const Tensor& q, c10::ScalarType dtype) {
  return {empty(q.sizes(), q.options().dtype(dtype)),
          empty({q.size(0), q.size(2), q.size(1)}, q.options().dtype(at::kFloat))};
}

Attended cpu_attention(const Qkv& inputs, Mask mask) {
  const c10::ScalarType dtype = inputs.q.scalar_type();
  const AttentionOutput result = output_for(inputs.q, at::kFloat);
  cpu::attention_forward(Widened(inputs, result).problem(mask));
  return {{convert(result.output, dtype), result.log_sum_exp},
          [=](const Tensor& gradient, const AttentionOutput& whole) {
            const Qkv wide{fp32_like(inputs.q), fp32_like(inputs.k), fp32_like(inputs.v)};
            cpu::attention_backward(Widened(inputs, whole).problem(mask),
                                    {heads_of(convert(gradient, at::kFloat)), heads_of(wide.q),
                                     heads_of(wide.k), heads_of(wide.v)});
            return Qkv{convert(wide.q, dtype), convert(wide.k, dtype), convert(wide.v, dtype)};
          }};
}

Attended attend_on_device(const Qkv& inputs, Mask mask) {
  if (inputs.q.is_cpu()) return cpu_attention(inputs, mask);
  return library_attention(training_kernel(inputs, mask), inputs, mask);
}

constexpr int kSamples = 0;
constexpr int kTokens = 1;
constexpr int kHeads = 2;

/// Cuts the queries at `bounds` along a dimension, and keys and values in proportion, and
/// joins what `attend(index, part)` makes of each part.
template <typename Attend>
Attended in_parts(const Qkv& inputs, int dim, const std::vector<int64_t>& bounds,
                  const Attend& attend) {
  const auto part = [=](const Tensor& x, size_t index) {
    return x.slice(dim, bounds[index] * x.size(dim) / bounds.back(),
                   bounds[index + 1] * x.size(dim) / bounds.back());
  };
  const auto output_part = [=](const AttentionOutput& whole, size_t index) {
    return AttentionOutput{part(whole.output, index), part(whole.log_sum_exp.mT(), index).mT()};
  };
  const AttentionOutput joined = output_for(inputs.q, inputs.q.scalar_type());
  std::vector<decltype(Attended::backward)> backwards;
  for (size_t i = 0; i + 1 < bounds.size(); ++i) {
    Attended own = attend(i, Qkv{part(inputs.q, i), part(inputs.k, i), part(inputs.v, i)});
    output_part(joined, i).output.copy_(own.output);
    output_part(joined, i).log_sum_exp.copy_(own.log_sum_exp);
    backwards.push_back(std::move(own.backward));
  }
  return {joined, [=](const Tensor& gradient, const AttentionOutput& whole) {
            const auto like = [](const Tensor& x) { return empty(x.sizes(), x.options()); };
            Qkv result{like(inputs.q), like(inputs.k), like(inputs.v)};
            for (size_t i = 0; i < backwards.size(); ++i) {
              const Qkv own = backwards[i](part(gradient, i), output_part(whole, i));
              for (const auto x : {&Qkv::q, &Qkv::k, &Qkv::v}) part(result.*x, i).copy_(own.*x);
            }
            return result;
          }};
}

Attended attend_in_segments(const Qkv& inputs, std::span<const Segments> segments) {
  // Heads that share a KV head cannot be told apart, so an odd number of those is first repeated.
  const int64_t heads = inputs.q.size(kHeads);
  const int64_t kv_heads = inputs.k.size(kHeads);
  const int64_t repeats = kv_heads % std::ssize(segments) == 0 ? 1 : heads / kv_heads;
  const auto as_one_sample = [](const Tensor& x) { return x.flatten(0, 1).unsqueeze(0); };
  const Qkv joined = repeat_kv_heads(
      {as_one_sample(inputs.q), as_one_sample(inputs.k), as_one_sample(inputs.v)}, repeats);

  const auto within = [&](size_t index, const Qkv& part) {
    if (flash_takes(part.q))
      return library_attention(packed_flash_kernel(segments[index]), part, Mask::kCausal);
    return in_parts(part, kTokens, segments[index].bounds, [](size_t, const Qkv& segment) {
      return attend_on_device(segment, Mask::kCausal);
    });
  };
  const Attended result = segments.size() == 1 || heads == 1
                              ? within(segments.size() - 1, joined)
                              : in_parts(joined, kHeads, {0, heads / 2, heads}, within);
  return {{result.output.view(inputs.q.sizes()),
           result.log_sum_exp.view({heads, inputs.q.size(0), -1}).transpose(0, 1)},
          [=, backward = result.backward](const Tensor& gradient, const AttentionOutput& whole) {
            const AttentionOutput as_joined{
                as_one_sample(whole.output),
                whole.log_sum_exp.transpose(0, 1).reshape({1, heads, -1})};
            const Qkv flat = sum_kv_heads(backward(as_one_sample(gradient), as_joined), repeats);
            return Qkv{flat.q.view(inputs.q.sizes()), flat.k.view(inputs.k.sizes()),
                       flat.v.view(inputs.v.sizes())};
          }};
}

/// Of one sample, with strides that do not depend on its length: cuDNN plans for those too.
Tensor tokens_of(const Tensor& x, Range range) {
  return x[0].slice(0, range.begin, range.end).unsqueeze(0);
}

void check_shapes(const Qkv& inputs, Mask mask) {
  TORCH_CHECK(inputs.k.sizes() == inputs.v.sizes() &&
              inputs.q.size(kHeads) % inputs.k.size(kHeads) == 0 &&
              (mask == Mask::kNone || inputs.q.size(kTokens) <= inputs.k.size(kTokens)));
}

/// Calls `forward`, and counts both it and its backward as attention in a profile.
template <typename Forward>
Attended profiled(Forward forward) {
  const Profile::Span span("attention");
  Attended result = forward();
  result.backward = [backward = std::move(result.backward)](const Tensor& gradient,
                                                            const AttentionOutput& whole) {
    const Profile::Span span("attention");
    return backward(gradient, whole);
  };
  return result;
}

}  // namespace

Segments::Segments(std::vector<int64_t> boundaries, c10::Device device)
    : bounds(std::move(boundaries)),
      offsets(upload(std::vector<int32_t>(bounds.begin(), bounds.end()), device)) {
  for (size_t i = 1; i < bounds.size(); ++i) longest = std::max(longest, bounds[i] - bounds[i - 1]);
}

Attended attention(const Qkv& inputs, Mask mask) {
  check_shapes(inputs, mask);
  return profiled([&] { return attend_on_device(inputs, mask); });
}

Attended any_length_attention(const Qkv& inputs, Mask mask) {
  if (inputs.q.is_cpu()) return attention(inputs, mask);
  check_shapes(inputs, mask);
  return profiled([&] { return library_attention(any_length_kernel(inputs.q), inputs, mask); });
}

AttentionOutput merge(const AttentionOutput& first, const AttentionOutput& second) {
  const Tensor total = first.log_sum_exp.logaddexp(second.log_sum_exp);
  const auto weighted = [&](const AttentionOutput& piece) {
    return piece.output.mul(piece.log_sum_exp.sub(total).exp_().mT().unsqueeze(-1));
  };
  return {weighted(first).add_(weighted(second)).to(first.output.scalar_type()).contiguous(),
          total};
}

Attended segmented_attention(const Qkv& inputs, std::span<const Segments> segments) {
  check_shapes(inputs, Mask::kCausal);
  TORCH_CHECK(inputs.q.size(kTokens) == inputs.k.size(kTokens) && !segments.empty() &&
              segments.size() <= 2);
  return profiled([&] { return attend_in_segments(inputs, segments); });
}

Tensor cached_attention(const Qkv& inputs) {
  check_shapes(inputs, Mask::kCausal);
  const Tensor& q = inputs.q;
  if (!q.is_cpu()) return library_attention(any_length_kernel(q), inputs, Mask::kCausal).output;
  const AttentionOutput result = output_for(q, at::kFloat);
  const bool decoding = q.size(0) == 1 && q.size(kTokens) == 1 && inputs.k.size(kTokens) > 1;
  (decoding ? cpu::attend_last_token
            : cpu::attention_forward)(Widened(inputs, result).problem(Mask::kCausal));
  return convert(result.output, q.scalar_type());
}

// cuDNN aligns a causal mask with the first key, so the earlier keys get a call of their own.
Tensor chunk_attention(const Qkv& inputs) {
  TORCH_CHECK(inputs.q.size(kSamples) == 1);
  const int64_t end = inputs.k.size(kTokens);
  const int64_t begin = end - inputs.q.size(kTokens);
  const Qkv own{inputs.q, tokens_of(inputs.k, {begin, end}), tokens_of(inputs.v, {begin, end})};
  if (inputs.q.is_cuda() && !prefers_cudnn(own, Mask::kCausal)) return cached_attention(inputs);
  const AttentionOutput recent = attention(own);
  if (begin == 0) return recent.output;
  const Qkv earlier{inputs.q, tokens_of(inputs.k, {0, begin}), tokens_of(inputs.v, {0, begin})};
  return merge(attention(earlier, Mask::kNone), recent).output;
}

KeyRanges::KeyRanges(std::vector<Range> by_sequence, c10::Device device)
    : ranges(std::move(by_sequence)),
      queries({std::from_range, std::views::iota(int64_t{0}, std::ssize(ranges) + 1)}, device) {
  std::vector<int32_t> begins;
  std::vector<int32_t> sizes;
  for (const Range range : ranges) {
    begins.push_back(static_cast<int32_t>(range.begin));
    sizes.push_back(static_cast<int32_t>(range.size()));
    longest = std::max(longest, range.size());
  }
  begins.push_back(begins.back() + sizes.back());
  starts = upload(begins, device);
  lengths = upload(sizes, device);
}

Tensor decoding_attention(const Qkv& inputs, const KeyRanges& keys) {
  if (flash_decodes(inputs)) return flash_decoding(inputs, keys);
  std::vector<Tensor> outputs;
  for (const auto [sequence, range] : std::views::enumerate(keys.ranges)) {
    outputs.push_back(cached_attention({inputs.q.narrow(kTokens, sequence, 1),
                                        tokens_of(inputs.k, range), tokens_of(inputs.v, range)}));
  }
  return at::cat(outputs, kTokens);
}

Tensor sliding_attention(const Qkv& inputs, int64_t window) {
  const int64_t end = inputs.k.size(kTokens);
  const int64_t begin = end - inputs.q.size(kTokens);
  const auto part = [&](int64_t queries_begin, int64_t queries_end, int64_t keys_begin,
                        int64_t keys_end) {
    return Qkv{inputs.q.slice(kTokens, queries_begin - begin, queries_end - begin),
               inputs.k.slice(kTokens, keys_begin, keys_end),
               inputs.v.slice(kTokens, keys_begin, keys_end)};
  };
  // What follows needs a full window before the first query, and no more queries than that.
  if (const int64_t cut = (end - 1) / window * window; cut > begin) {
    return at::cat({sliding_attention(part(begin, cut, 0, cut), window),
                    sliding_attention(part(cut, end, 0, end), window)},
                   kTokens);
  }
  const int64_t shared = std::max<int64_t>(0, end - window);
  if (shared == 0 || end - begin == 1) return cached_attention(part(begin, end, shared, end));

  // All but the last query also see a triangle of older keys, which is causal when read backwards.
  const AttentionOutput recent = any_length_attention(part(begin, end, shared, end), Mask::kCausal);
  const auto [q, k, v] = part(begin, end - 1, begin - window + 1, shared);
  const auto backwards = [](const Tensor& x) { return x.flip(kTokens).contiguous(); };
  const AttentionOutput older =
      any_length_attention({backwards(q), backwards(k), backwards(v)}, Mask::kCausal);
  const Tensor earlier = recent.output.slice(kTokens, 0, -1);
  earlier.copy_(merge({earlier, recent.log_sum_exp.slice(2, 0, -1)},
                      {backwards(older.output), older.log_sum_exp.flip(2)})
                    .output);
  return recent.output;
}

Attended attend_by_sample(const Qkv& inputs,
                          const std::function<Attended(size_t, const Qkv&)>& attend) {
  return in_parts(inputs, kSamples,
                  {std::from_range, std::views::iota(int64_t{0}, inputs.q.size(kSamples) + 1)},
                  attend);
}

}  // namespace endprompt::ops
