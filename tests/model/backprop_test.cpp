#include "endprompt/model/backprop.h"

#include <gtest/gtest.h>

#include "endprompt/hf/random_weights.h"
#include "endprompt/model/loss.h"
#include "support/whole_gradients.h"

namespace endprompt {
namespace {

class Backprop : public ::testing::Test {
 protected:
  std::map<std::string, at::Tensor> gradients_of(const hf::Layout& trained, const ops::Loss& loss) {
    test::WholeGradients gradients(trained, c10::kCPU);
    backpropagate(decoder_, parameters_, gradients, batch_, loss, {.head_chunk_rows = 3});
    return gradients.by_name();
  }

  const Decoder decoder_{{.vocab_size = 11,
                          .hidden_size = 8,
                          .intermediate_size = 12,
                          .blocks = 2,
                          .heads = 2,
                          .kv_heads = 1,
                          .head_dim = 4,
                          .norm_epsilon = 1e-5,
                          .qk_norm = true},
                         c10::kCPU};
  LoadedParameters parameters_{decoder_.layout(), hf::RandomWeights(1, 0.3), at::kFloat};
  const Batch batch_{1, {3, 1, 4, 1, 5}, {0, 1, 2, 90, 91}, {1, 4, 1, 5, 0}, {1, 1, 0.5, 0.5, 0}};
  const ops::Loss next_token_ = next_token_loss(batch_, c10::kCPU);
};

TEST_F(Backprop, OnlyWhatTheLayoutHasGetsAGradient) {
  hf::Layout attention_only;
  for (const hf::Unit& unit : decoder_.layout()) {
    hf::Unit& trained = attention_only.emplace_back();
    for (const hf::Slot& slot : unit.slots) {
      if (slot.name.contains("self_attn") && slot.shape.size() == 2)
        trained.add(slot.name, slot.shape);
    }
  }
  const auto all = gradients_of(decoder_.layout(), next_token_);
  const auto some = gradients_of(attention_only, next_token_);
  EXPECT_EQ(some.size(), 8);
  for (const auto& [name, gradient] : some) {
    EXPECT_TRUE(gradient.any().item<bool>()) << name;
    EXPECT_TRUE(gradient.equal(all.at(name))) << name;
  }
}

TEST_F(Backprop, FollowsTheLossThatItIsGiven) {
  const ops::Loss negated = [&](Range rows, const at::Tensor& logits, const at::Tensor& losses) {
    next_token_(rows, logits, losses);
    logits.neg_();
    losses.neg_();
  };
  const auto usual = gradients_of(decoder_.layout(), next_token_);
  for (const auto& [name, gradient] : gradients_of(decoder_.layout(), negated))
    EXPECT_TRUE(gradient.equal(usual.at(name).neg())) << name;
  const auto loss = [&](const ops::Loss& each) {
    return loss_of(head_input(decoder_, parameters_, batch_), each, 3).item<double>();
  };
  EXPECT_GT(loss(next_token_), 0);
  EXPECT_EQ(loss(negated), -loss(next_token_));
}

}  // namespace
}  // namespace endprompt
