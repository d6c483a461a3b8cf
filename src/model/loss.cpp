#include "endprompt/model/loss.h"

#include "endprompt/ops/buffers.h"

namespace endprompt {

ops::Loss next_token_loss(const Batch& batch, c10::Device device) {
  return ops::weighted_cross_entropy(ops::upload(batch.targets, device),
                                     ops::upload(batch.weights, device));
}

ops::Loss distillation_loss(const Teacher& teacher, const Batch& batch) {
  const c10::Device device = teacher.decoder.device();
  const CloseUp text = close_up(batch, teacher.decoder.architecture().reach(), teacher.bos);
  const HeadInput read = head_input(teacher.decoder, teacher.parameters, text.batch);
  return ops::weighted_kl_divergence(read.hidden.index_select(0, ops::upload(text.rows, device)),
                                     read.matrix, ops::upload(batch.weights, device));
}

}  // namespace endprompt
