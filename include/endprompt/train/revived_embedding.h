#pragma once

#include <set>
#include <span>
#include <vector>

#include "endprompt/hf/architecture.h"
#include "endprompt/hf/tensor_source.h"
#include "endprompt/tokenizer/tokenizer.h"

namespace endprompt {

/// A model's weights, with the end prompts' untrained embedding rows set to the mean trained row.
///
/// Llama 3's base models leave rows such as <|eot_id|> at almost zero, and RMSNorm's gradient there
/// is huge. A row counts as untrained under a thousandth of the median norm.
class RevivedEmbedding : public hf::TensorSource {
 public:
  RevivedEmbedding(const hf::TensorSource& base, const hf::Architecture& model,
                   std::span<const Tokens> end_prompts);

  const std::set<TokenId>& revived() const { return revived_; }
  void read(const std::string& name, int64_t first, std::span<float> out) const override;

 private:
  const hf::TensorSource& base_;
  std::set<TokenId> revived_;
  std::vector<float> mean_;
};

}  // namespace endprompt
