#include "endprompt/ops/self_check.h"

#include <cmath>

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/randint.h>
#include <c10/core/GradMode.h>

#include "endprompt/base/math.h"
#include "endprompt/ops/buffers.h"
#include "endprompt/ops/device.h"
#include "endprompt/ops/head_loss.h"
#include "endprompt/ops/matmul.h"
#include "endprompt/ops/reference.h"
#include "ops/checker.h"

namespace endprompt::ops {
namespace {

class OperatorChecker : Checker {
 public:
  using Checker::Checker;

  std::vector<Comparison> run() {
    return {matmuls(),
            residual_norm(),
            head_norm(),
            rotation(),
            gated_mlp(),
            attend("attention", {}),
            attend("amplified attention", {}, /*amplification=*/30),
            attend("segmented attention",
                   {segments_of(shape_.length / 3 + 1), segments_of(shape_.length / 2 + 1)}),
            inference(),
            loss(),
            divergence(),
            optimizer("accumulate + clip + adamw", /*offloaded=*/false),
            optimizer("adamw on host moments", /*offloaded=*/true)};
  }

 private:
  /// [tokens, heads, head size] as a slice of a wider matrix, the way queries lie within QKV.
  Tensor random_heads(int64_t heads) {
    return random({tokens_, heads + 2, shape_.head_dim}).slice(1, 1, heads + 1);
  }

  /// Some are zero, but never all, which would leave nothing to compare.
  Tensor loss_weights() {
    const Tensor weights = random_fp32({tokens_});
    weights[0].abs_();
    return weights.clamp_min(0);
  }

  Comparison matmuls() {
    const Tensor x = random({tokens_, shape_.width});
    const Tensor w = random({shape_.vocabulary, shape_.width});
    const Tensor y = ops::matmul(x, w.t());
    const Tensor sum = random_fp32(w.sizes()) * 100;
    const Tensor expected_sum = leaf(sum) + leaf(y).t().mm(leaf(x));
    const Tensor product = random_fp32(w.sizes());
    matmul_add(sum, y.t(), x);
    matmul_into(product, y.t(), x);
    return judge("matmul", 1,
                 {{y, leaf(x).mm(leaf(w).t())},
                  {ops::matmul(y, w), leaf(y).mm(leaf(w))},
                  {sum, expected_sum},
                  {product, leaf(y).t().mm(leaf(x))}});
  }

  Comparison residual_norm() {
    const Tensor x = random({tokens_, shape_.width});
    const Tensor residual = random(x.sizes());
    const Tensor weight = random({shape_.width});
    const Tensor sum = leaf(x) + leaf(residual);
    const Tensor exact_weight = leaf(weight);
    const Tensor expected = reference::rms_norm(sum, exact_weight, kEpsilon);
    const RmsNormBackward io{random(x.sizes()), random_fp32(weight.sizes()), random(x.sizes()),
                             random(x.sizes())};
    const auto grads = gradients(expected, io.gradient, {sum, exact_weight});
    const Tensor weight_gradient = io.weight_gradient + grads[1];
    const Tensor output = rms_norm(x, weight, kEpsilon, residual);
    rms_norm_backward(x, weight, kEpsilon, io);
    return judge("residual + rms_norm", 2,
                 {{x, sum},
                  {output, expected},
                  {io.output, expected},
                  {io.gradient, grads[0] + io.bypass},
                  {io.weight_gradient, weight_gradient}});
  }

  Comparison head_norm() {
    const Tensor x = random_heads(shape_.heads);
    const Tensor weight = random({shape_.head_dim});
    const std::vector leaves{leaf(x), leaf(weight)};
    const Tensor expected = reference::rms_norm(leaves[0], leaves[1], kEpsilon);
    const RmsNormBackward io{random_heads(shape_.heads), random_fp32(weight.sizes()).zero_()};
    const auto grads = gradients(expected, io.gradient, leaves);
    rms_norm_backward(x, weight, kEpsilon, io);
    return judge("rms_norm of heads", 1,
                 {{rms_norm(x, weight, kEpsilon), expected},
                  {io.gradient, grads[0]},
                  {io.weight_gradient, grads[1]}});
  }

  Comparison rotation() {
    const Tensor x = random_heads(shape_.heads);
    const Tensor angles = random_fp32({tokens_, shape_.head_dim / 2}) * 3;
    const Rotation table{angles.cos(), angles.sin()};
    const Tensor exact = leaf(x);
    const Tensor expected = reference::rotate(exact, table);
    const Tensor incoming = random(x.sizes());
    const Tensor outgoing = random_heads(shape_.heads);
    rotate(x, table, x);
    rotate_backward(incoming, table, outgoing);
    return judge("rope", 1, {{x, expected}, {outgoing, gradients(expected, incoming, {exact})[0]}});
  }

  Comparison gated_mlp() {
    const Tensor gate_up = random({tokens_, 2 * shape_.width}, 3);
    gate_up[0][0].fill_(-200);  // Where exp overflows.
    const Tensor exact = leaf(gate_up);
    const Tensor expected = reference::swiglu(exact);
    const Tensor output = swiglu(gate_up);
    const Tensor gradient = random(output.sizes());
    const Tensor expected_gradient = gradients(expected, gradient, {exact})[0];
    swiglu_backward(gate_up, gradient);
    return judge("swiglu", 1,
                 {{output, expected}, {gradient, expected}, {gate_up, expected_gradient}});
  }

  /// Each sample in stretches of `length`.
  Segments segments_of(int64_t length) const {
    std::vector<int64_t> bounds;
    for (int64_t token = 0; token <= tokens_; ++token) {
      if (token % shape_.length % length == 0) bounds.push_back(token);
    }
    return {bounds, options_.device()};
  }

  Comparison attend(std::string op, const std::vector<Segments>& segments,
                    double amplification = 1) {
    const Tensor qkv = random(
        {shape_.samples, shape_.length, shape_.heads + 2 * shape_.kv_heads, shape_.head_dim});
    const auto parts = qkv.split_with_sizes({shape_.heads, shape_.kv_heads, shape_.kv_heads}, 2);
    const std::vector leaves{leaf(parts[0]), leaf(parts[1]), leaf(parts[2])};
    std::vector<int64_t> documents(tokens_);  // They take turns, at other places in each sample.
    for (int64_t token = 0; token < tokens_; ++token)
      documents[token] = token / (shape_.length / 4 + 1) % 2;
    const Tensor bias = reference::amplification_bias(
        upload(documents, qkv.device()).view({shape_.samples, -1}), amplification);
    const Tensor expected = reference::attention({leaves[0], leaves[1], leaves[2]}, segments, bias);
    const Tensor incoming = random(expected.sizes());
    const auto grads = gradients(expected, incoming, leaves);
    const Qkv inputs{parts[0], parts[1], parts[2]};
    const Attended result = amplification > 1
                                ? amplified_attention(inputs, documents, amplification)
                            : segments.empty() ? attention(inputs)
                                               : segmented_attention(inputs, segments);
    const Qkv actual = result.backward(incoming, result);
    return judge(std::move(op), 4,
                 {{result.output, expected},
                  {actual.q, grads[0]},
                  {actual.k, grads[1]},
                  {actual.v, grads[2]}},
                 kAttentionNeighbours);
  }

  /// On a cache that holds every sample's keys, one after the other.
  Comparison inference() {
    const int64_t length = shape_.length;
    const Qkv all{random_heads(shape_.heads).unsqueeze(0),
                  random({1, tokens_, shape_.kv_heads, shape_.head_dim}),
                  random({1, tokens_, shape_.kv_heads, shape_.head_dim})};
    const auto last = [&](int64_t queries, Range keys) {
      return Qkv{all.q.slice(1, keys.end - queries, keys.end), all.k.slice(1, keys.begin, keys.end),
                 all.v.slice(1, keys.begin, keys.end)};
    };
    const auto expected = [&](int64_t queries, Range keys) {
      const auto [q, k, v] = last(keys.size(), keys);
      return reference::attention({leaf(q), leaf(k), leaf(v)}).slice(1, -queries);
    };
    Pairs pairs;
    const Tensor whole = expected(length, {0, length});
    for (const int64_t queries : {int64_t{1}, length / 3 + 1})
      pairs.emplace_back(cached_attention(last(queries, {0, length})), whole.slice(1, -queries));
    for (const int64_t queries : {length / 2 + 1, length})
      pairs.emplace_back(chunk_attention(last(queries, {0, length})), whole.slice(1, -queries));

    // Out of order and of several lengths, the first long enough for flash to split it if it can.
    const int64_t many = std::min<int64_t>(tokens_ - 1, 380);
    const std::vector<Range> ranges{{tokens_ - many, tokens_}, {0, 1}, {length / 2, length}};
    std::vector<Tensor> queries;
    std::vector<Tensor> outputs;
    for (const Range keys : ranges) {
      queries.push_back(last(1, keys).q);
      outputs.push_back(expected(1, keys));
    }
    pairs.emplace_back(
        decoding_attention({at::cat(queries, 1), all.k, all.v}, {ranges, options_.device()}),
        at::cat(outputs, 1));
    return judge("attention to a cache", 4, pairs, kAttentionNeighbours);
  }

  Comparison loss() {
    const Tensor hidden = random({tokens_, shape_.width});
    const Tensor head = random({shape_.vocabulary, shape_.width}, 1 / std::sqrt(shape_.width));
    const Tensor targets =
        at::randint(shape_.vocabulary, {tokens_}, generator_).to(hidden.device());
    const Tensor weights = loss_weights();
    const std::vector leaves{leaf(hidden), leaf(head)};
    const Tensor expected = reference::head_loss(leaves[0], leaves[1], targets, weights);
    const auto grads = gradients(expected, expected.new_ones({}), leaves);
    const Tensor head_gradient = random_fp32(head.sizes());
    const Tensor expected_head_gradient = head_gradient + grads[1];
    const HeadLoss result = head_loss(hidden, head, weighted_cross_entropy(targets, weights),
                                      head_gradient, tokens_ / 3 + 1);
    return judge("head + cross-entropy", 3,
                 {{result.loss, expected},
                  {result.hidden_gradient, grads[0]},
                  {head_gradient, expected_head_gradient}});
  }

  Comparison divergence() {
    const Tensor logits = random({tokens_, shape_.vocabulary}, 3);
    const Tensor teacher = random(logits.sizes(), 3);
    const Tensor weights = loss_weights();
    const Tensor losses = random_fp32({tokens_});
    const Tensor exact = leaf(logits);
    const Tensor expected = reference::kl_divergence(exact, teacher.to(at::kDouble), weights);
    const Tensor expected_gradient = gradients(expected, expected.new_ones({}), {exact})[0];
    kl_divergence(logits, teacher, weights, losses);
    return judge("kl divergence", 1,
                 {{losses.sum(at::kDouble), expected}, {logits, expected_gradient}},
                 kDivergenceNeighbours);
  }

  /// The planner offloads moments to make room for an fp32 gradient, so the two go together.
  Comparison optimizer(std::string op, bool offloaded) {
    const int64_t size = tokens_ * shape_.width;
    const auto moment = [&](const Tensor& x) {
      return offloaded ? host_zeros(size, options_).copy_(x) : x;
    };
    const AdamWState state{random({size}), offloaded ? random_fp32({size}) : random({size}),
                           moment(random({size}, 0.01)),
                           moment(random({size}, 0.01).square() + 1e-6),
                           random({size}).to(at::kBFloat16)};
    const auto exact = [&](const Tensor& x) { return leaf(x.to(options_.device())); };
    const Tensor addend = random_fp32({size});
    const Tensor expected_total = leaf(state.gradient) + addend;
    accumulate(state.gradient, addend, {});
    const Tensor total = state.gradient.clone();
    const Tensor squares = sum_of_squares(state.gradient);
    const Tensor expected_squares = leaf(state.gradient).square().sum();
    const AdamWStep step{7, 0.5, 0.1, 2, squares.sqrt().to(at::kFloat)};
    const AdamWState expected =
        reference::adamw({leaf(state.weights), leaf(state.gradient), exact(state.first_moment),
                          exact(state.second_moment)},
                         step);
    adamw(state, step);
    return judge(std::move(op), 2,  // Stochastic rounding errs by a whole step.
                 {{total, expected_total},
                  {squares, expected_squares},
                  {state.weights, expected.weights},
                  {state.gradient + 1, expected.gradient + 1},
                  {state.first_moment, expected.first_moment},
                  {state.second_moment, expected.second_moment},
                  {state.working_copy, state.weights.to(at::kBFloat16)}});
  }
};

}  // namespace

std::vector<Comparison> compare_with_references(c10::Device device, Precision precision,
                                                const CheckShape& shape) {
  const c10::AutoGradMode recording(true);
  return precision == Precision::kFp8 ? compare_fp8_with_references(device, shape)
                                      : OperatorChecker(device, dtype_of(precision), shape).run();
}

}  // namespace endprompt::ops
