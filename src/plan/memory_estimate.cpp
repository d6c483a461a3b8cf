// The planner's model of what a plan costs. It mirrors the allocations of Block, backpropagate and
// the sharded buffers; tests/train/test_memory.py holds it to the measured peak.

#include <algorithm>

#include "endprompt/plan/inference_memory.h"
#include "endprompt/plan/memory_plan.h"

namespace endprompt {
namespace {

constexpr int64_t kMiB = int64_t{1} << 20;
constexpr int64_t kFp32 = 4;

int64_t size_of(Precision precision) { return precision == Precision::kFp32 ? kFp32 : 2; }

/// Round figures for one device. They only rank plans, so being off by half changes little.
struct Rates {
  double flops;
  double memory_bytes;
  double link_bytes;
};

Rates rates_of(const Hardware& hardware) {
  if (hardware.device == DeviceKind::kCpu) return {2e11, 2e10, 1e9};
  return {5e14, 2.5e12, hardware.ranks > hardware.ranks_per_node ? 4e10 : 2.5e11};
}

}  // namespace

int64_t Hardware::usable_bytes() const {
  // A GPU also holds the CUDA context and NCCL's buffers.
  if (device == DeviceKind::kCuda)
    return memory_bytes - memory_bytes * 3 / 100 - (ranks > 1 ? 2048 : 1024) * kMiB;
  return memory_bytes - memory_bytes / 10;
}

int64_t inference_bytes(const hf::Architecture& model, int64_t tokens, DeviceKind device,
                        Precision precision) {
  const bool gpu = device == DeviceKind::kCuda;
  const int64_t item = size_of(precision);
  const int64_t chunk = prefill_chunk_tokens(gpu);
  const int64_t block =
      chunk * (5 * model.hidden_size + 2 * model.qkv_width() + 3 * model.intermediate_size) * item;
  const int64_t logits = kScoredLogitRows * model.vocab_size * (item + 2 * kFp32);
  // For each token: the CPU transposes values, and fp32 on a GPU repeats heads.
  const int64_t attention = !gpu ? model.kv_heads * model.head_dim * kFp32 * (item == kFp32 ? 1 : 3)
                            : item == kFp32 ? 2 * model.heads * model.head_dim * kFp32
                                            : 0;
  return kv_cache_elements(model, tokens) * item + tokens * attention + block + logits;
}

int64_t Planner::samples_per_rank() const { return ceil_div(batch_size_, hardware_.ranks); }

int64_t Planner::passes(const MemoryPlan& plan) const {
  return ceil_div(samples_per_rank(), plan.micro_batch_size);
}

int64_t Planner::reductions(const MemoryPlan& plan) const {
  return plan.reduce_every == ReduceEvery::kStep ? 1 : passes(plan);
}

bool Planner::adds_in_place(const MemoryPlan& plan) const {
  return hardware_.ranks == 1 && plan.gradient(1) == Precision::kFp32;
}

int64_t Planner::head_chunk_rows(Precision precision) const {
  // Each chunk reads and writes the head's whole gradient, which a GPU hides only in a long
  // product.
  const int64_t bytes = hardware_.device == DeviceKind::kCuda ? 1024 * kMiB : 128 * kMiB;
  return std::max<int64_t>(64, bytes / (model_.vocab_size * size_of(precision)));
}

MemoryEstimate Planner::memory(const MemoryPlan& plan) const {
  const bool cpu = hardware_.device == DeviceKind::kCpu;
  const int64_t ranks = hardware_.ranks;
  const int64_t item = size_of(plan.precision);
  const int64_t tokens = ceil_div(samples_per_rank(), passes(plan)) * length_;
  const int64_t table = model_.vocab_size * model_.hidden_size;
  const bool resident = plan.sharding == Sharding::kGradients;
  const bool direct = adds_in_place(plan);
  const bool deferred = !direct && plan.reduce_every == ReduceEvery::kStep && passes(plan) > 1;

  MemoryEstimate constant;
  constant.state =
      (3 * size_of(plan.state) + size_of(plan.gradient(hardware_.ranks))) * trained_.all / ranks -
      offloaded_bytes(plan);
  constant.weights = item * frozen_.all / (resident ? 1 : ranks);
  if (resident)
    constant.weights +=
        item * (trained_.all - (size_of(plan.state) == item ? trained_.all / ranks : 0));
  if (deferred) constant.gradients = kFp32 * trained_.all;
  // LibTorch's code and the slack of the buffer pool, or cuBLAS's and cuDNN's scratch.
  constant.workspace = cpu ? 152 * kMiB + std::min(32 * kMiB, constant.state / 4) : 128 * kMiB;
  if (cpu && ranks > 1)
    constant.workspace += kFp32 * std::max(head_trains_ || merges_ ? table : 0,
                                           trained_.block);  // Gloo reduces a copy.
  const int64_t widened =
      cpu && item < kFp32 ? 2 : 0;  // The CPU copies a weight gradient's operands.

  // The sizes of a block's tensors.
  const int64_t stream = tokens * model_.hidden_size * item;
  const int64_t queries = tokens * model_.heads * model_.head_dim * item;
  const int64_t qkv = tokens * model_.qkv_width() * item;
  const int64_t mlp = tokens * model_.intermediate_size * item;
  const int64_t keys = (qkv - queries) / 2;
  const bool shifts = groups_ > 1;
  const bool flash = !cpu && item < kFp32;
  const bool repeats = (!cpu && !flash) || (shifts && model_.kv_heads % 2 != 0);
  const int64_t repeated = repeats && keys < queries ? 2 * queries : 0;
  const int64_t kept = 2 * stream + qkv + queries + 2 * mlp +
                       (model_.qk_norm ? queries + keys : 0) + repeated +
                       (amplifies_ ? 3 * keys : 0) + tokens * model_.heads * kFp32;
  constant.activations = (model_.blocks - plan.recompute) * kept + plan.recompute * stream;

  // The teacher's last hidden states, and its head, are held until the pass ends.
  if (distills_) constant.workspace += stream + (resident ? 0 : item * table);

  // The peak comes in the head, in the last block's backward while the head's gradient is being
  // reduced, or in an evaluation.
  const auto whole_gradient = [&](int64_t count) { return direct || deferred ? 0 : kFp32 * count; };
  const auto reducing = [&](int64_t count) {
    return ranks == 1 ? 0 : whole_gradient(count) + kFp32 * count / ranks;
  };
  const int64_t chunks = ceil_div(tokens, plan.head_chunk_rows);
  const int64_t logits = ceil_div(tokens, chunks) * model_.vocab_size * item;
  MemoryEstimate head = constant;
  head.weights += resident ? 0 : item * (table + whole_.block);
  const int64_t trained_table = head_trains_ ? table : 0;
  head.gradients += whole_gradient(trained_table);
  head.workspace +=
      4 * stream + (distills_ ? 2 : 1) * logits + (head_trains_ ? widened * (stream + logits) : 0);

  MemoryEstimate block = constant;
  block.weights +=
      item *
      (resident ? (merges_ ? frozen_.block : 0)
                : 2 * std::max(whole_.block, (trained_.block == whole_.block ? 0 : frozen_.block) +
                                                 trained_.block));
  block.gradients +=
      whole_gradient(trained_.block) +
      (model_.tied_embeddings ? whole_gradient(trained_table) + reducing(trained_.block)
                              : reducing(std::max(trained_table, trained_.block)));
  block.activations += plan.recompute == model_.blocks ? kept - stream : 0;
  block.workspace += stream + std::max(mlp, 2 * stream + 2 * qkv + queries - 2 * mlp) + 2 * stream;
  block.workspace += widened * (stream + 2 * mlp);
  if (plan.precision == Precision::kFp8) {
    // The gate's gradient in both orders, beside SwiGLU's output or the gate's weights; on the
    // CPU, their gradient once more.
    const int64_t gate_up = 2 * model_.intermediate_size * model_.hidden_size;
    block.workspace +=
        mlp + std::max({mlp * 3 / 2, gate_up,
                        cpu && whole_gradient(gate_up) == 0 ? kFp32 * gate_up - mlp : 0});
  }

  MemoryEstimate evaluation = constant;
  evaluation.gradients = evaluation.activations = 0;
  evaluation.weights += resident ? 0 : item * (table + whole_.block);
  evaluation.workspace +=
      plan.evaluates ? inference_bytes(model_, model_.window, hardware_.device, plan.precision) : 0;
  MemoryEstimate peak = std::ranges::max({head, block, evaluation}, {}, &MemoryEstimate::total);
  // The GPU's allocator maps whole pages and leaves holes: up to 0.8% for 8B, on the null GPU.
  if (!cpu) peak.workspace += peak.total() / 100;
  return peak;
}

int64_t Planner::offloaded_bytes(const MemoryPlan& plan) const {
  if (!plan.offload || hardware_.device == DeviceKind::kCpu) return 0;
  return 2 * size_of(plan.state) * trained_.all / hardware_.ranks;
}

int64_t Planner::checkpoint_bytes(const MemoryPlan& plan) const {
  return 3 * size_of(plan.state) * trained_.all + size_of(plan.precision) * frozen_.all;
}

int64_t Planner::bytes_sent_per_step(const MemoryPlan& plan) const {
  const int64_t gathers = plan.sharding == Sharding::kGradients ? 1 : 2 * passes(plan);
  const int64_t regathered =
      trained_.all + (plan.sharding == Sharding::kGradients ? 0 : frozen_.all);
  const int64_t bytes =
      regathered * gathers * size_of(plan.precision) + trained_.all * reductions(plan) * kFp32;
  return bytes - bytes / hardware_.ranks;
}

double Planner::flops_per_token() const {
  const int64_t table = model_.vocab_size * model_.hidden_size;
  const int64_t multiplied = model_.blocks * whole_.block + table;
  const int64_t learnt = model_.blocks * trained_.block + (head_trains_ ? table : 0);
  const double attention = 2 * double(model_.blocks * model_.heads * model_.head_dim * length_);
  const double teacher = distills_ ? 2 * double(multiplied) + attention : 0;
  // The piece between documents is up to half of a causal triangle.
  return 4 * double(multiplied) + 2 * double(learnt) + teacher +
         (amplifies_ ? 4.5 : 3) * attention / double(groups_);
}

double Planner::seconds_per_step(const MemoryPlan& plan) const {
  constexpr double kExposedShare = 0.5;  // Overlapped communication still takes SMs and bandwidth.
  const Rates rates = rates_of(hardware_);
  const double flops = flops_per_token() * double(samples_per_rank() * length_) *
                       (1 + kRecomputedShare * double(plan.recompute) / double(model_.blocks));
  // Each pass reads the weights twice and updates the gradient; gathering rewrites the weights too.
  const int64_t each_pass = (plan.sharding == Sharding::kGradients ? 12 : 20) * whole_.all;
  const int64_t each_reduction = adds_in_place(plan) ? 0 : 8 * trained_.all / hardware_.ranks;
  const int64_t traffic = passes(plan) * each_pass + reductions(plan) * each_reduction;
  constexpr double kHostLinkBytes = 4e10;  // Each way at once.
  return flops / rates.flops + double(traffic) / rates.memory_bytes +
         kExposedShare * double(bytes_sent_per_step(plan)) / rates.link_bytes +
         double(offloaded_bytes(plan)) / kHostLinkBytes;
}

}  // namespace endprompt
