#include <set>

#include <ATen/Context.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <c10/core/GradMode.h>

#include "endprompt/base/random.h"
#include "endprompt/ops/buffers.h"
#include "endprompt/ops/device.h"
#include "endprompt/ops/reference.h"
#include "ops/judging.h"

namespace endprompt::ops {
namespace {

/// A gradient that sums over the rows is checked by sending none in but at the sampled ones.
class FullSizeChecker {
 public:
  FullSizeChecker(c10::Device device, c10::ScalarType dtype, const RunShape& shape)
      : dtype_(dtype), options_(at::TensorOptions(dtype).device(device)), shape_(shape) {
    constexpr size_t kSampledRows = 16;
    std::set<int64_t> rows{0, shape.length - 1};
    for (Random draws(Purpose::kSampling, {});
         rows.size() < std::min<size_t>(kSampledRows, shape.length);)
      rows.insert(draws.below(shape.length));
    sampled_.assign(rows.begin(), rows.end());
    index_ = upload(sampled_, device);
    at::Generator generator = at::globalContext().defaultGenerator(device);
    generator.set_current_seed(1);  // Nothing else draws from it.
  }

  std::vector<Comparison> run() {
    const c10::AutoGradMode recording(true);
    return {norm(), rotation(), gated_mlp(), attend(), losses()};
  }

 private:
  /// A row for each token.
  Tensor random(std::vector<int64_t> row) const {
    row.insert(row.begin(), shape_.length);
    return empty(row, options_).normal_();
  }
  Tensor pick(const Tensor& x) const { return x.index_select(0, index_); }
  Tensor only_sampled(const Tensor& x) const {
    return zeros(x.sizes(), x.options()).index_copy_(0, index_, pick(x));
  }

  Comparison norm() const {
    const Tensor x = random({shape_.width});
    const Tensor weight = random({shape_.width})[0].clone();
    const std::vector leaves{leaf(pick(x)), leaf(weight)};
    const Tensor expected = reference::rms_norm(leaves[0], leaves[1], kEpsilon);
    const RmsNormBackward io{only_sampled(random({shape_.width})),
                             zeros(weight.sizes(), options_.dtype(at::kFloat))};
    const auto grads = gradients(expected, pick(io.gradient), leaves);
    rms_norm_backward(x, weight, kEpsilon, io);
    return judge_pairs("rms_norm at full size", {dtype_, 1},
                       {{pick(rms_norm(x, weight, kEpsilon)), expected},
                        {pick(io.gradient), grads[0]},
                        {io.weight_gradient, grads[1]}});
  }

  Comparison rotation() const {
    const Tensor x = random({shape_.heads, shape_.head_dim});
    const Tensor angles = random({shape_.head_dim / 2}).to(at::kFloat);
    const Tensor expected =
        reference::rotate(leaf(pick(x)), {pick(angles).cos(), pick(angles).sin()});
    rotate(x, {angles.cos(), angles.sin()}, x);
    return judge_pairs("rope at full size", {dtype_, 1}, {{pick(x), expected}});
  }

  Comparison gated_mlp() const {
    const Tensor gate_up = random({2 * shape_.mlp_width});
    const Tensor exact = leaf(pick(gate_up));
    const Tensor expected = reference::swiglu(exact);
    const Tensor output = pick(swiglu(gate_up));
    const Tensor gradient = random({shape_.mlp_width});
    const Tensor expected_gradient = gradients(expected, pick(gradient), {exact})[0];
    swiglu_backward(gate_up, gradient);
    return judge_pairs("swiglu at full size", {dtype_, 1},
                       {{output, expected}, {pick(gate_up), expected_gradient}});
  }

  Comparison attend() const {
    const Tensor qkv = random({shape_.heads + 2 * shape_.kv_heads, shape_.head_dim}).unsqueeze(0);
    const auto parts = qkv.split_with_sizes({shape_.heads, shape_.kv_heads, shape_.kv_heads}, 2);
    const Tensor incoming = only_sampled(random({shape_.heads, shape_.head_dim})).unsqueeze(0);
    const Attended result = attention({parts[0], parts[1], parts[2]});
    const Qkv actual = result.backward(incoming, result);

    // One query at a time, so that the reference is linear in the length too.
    const std::vector leaves{leaf(pick(parts[0][0]).unsqueeze(0)), leaf(parts[1]), leaf(parts[2])};
    std::vector<Tensor> outputs;
    for (const int64_t row : sampled_) {
      const Tensor output =
          reference::attention({leaves[0].narrow(1, std::ssize(outputs), 1),
                                leaves[1].narrow(1, 0, row + 1), leaves[2].narrow(1, 0, row + 1)});
      output.backward(incoming.narrow(1, row, 1).to(at::kDouble));
      outputs.push_back(output.detach());
    }
    const auto at_samples = [&](const Tensor& x) { return x.index_select(1, index_); };
    return judge_pairs("attention at full size", {dtype_, 4, kAttentionNeighbours},
                       {{at_samples(result.output), at::cat(outputs, 1)},
                        {at_samples(actual.q), leaves[0].grad()},
                        {at_samples(actual.k), at_samples(leaves[1].grad())},
                        {at_samples(actual.v), at_samples(leaves[2].grad())}});
  }

  /// Logits only ever exist for a few rows, so it is the vocabulary that is at full size.
  Comparison losses() const {
    const int64_t rows = std::ssize(sampled_);
    const auto logits = [&] { return empty({rows, shape_.vocabulary}, options_).normal_(); };
    const Tensor weights = zeros({rows}, options_.dtype(at::kFloat)).add_(1);
    const Tensor targets = upload(std::vector(rows, shape_.vocabulary - 1), options_.device());
    const Tensor teacher = logits();
    const std::vector students{logits(), logits()};
    const std::vector leaves{leaf(students[0]), leaf(students[1])};
    const Tensor entropy = leaves[0].log_softmax(1).select(1, -1).sum().neg();
    const Tensor divergence = reference::kl_divergence(leaves[1], teacher.to(at::kDouble), weights);
    const auto grads = gradients(entropy + divergence, entropy.new_ones({}), leaves);
    const Tensor found = empty({2, rows}, weights.options());
    cross_entropy(students[0], targets, weights, found[0]);
    kl_divergence(students[1], teacher, weights, found[1]);
    return judge_pairs("losses at full size", {dtype_, 1},
                       {{found[0].sum(at::kDouble), entropy},
                        {found[1].sum(at::kDouble), divergence},
                        {students[0], grads[0]},
                        {students[1], grads[1]}});
  }

  c10::ScalarType dtype_;
  at::TensorOptions options_;
  RunShape shape_;
  std::vector<int64_t> sampled_;
  Tensor index_;
};

}  // namespace

std::vector<Comparison> compare_at_full_size(c10::Device device, Precision precision,
                                             const RunShape& shape) {
  return FullSizeChecker(device, dtype_of(precision), shape).run();
}

}  // namespace endprompt::ops
