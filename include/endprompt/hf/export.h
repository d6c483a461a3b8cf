#pragma once

#include <array>
#include <string>

#include "endprompt/hf/architecture.h"
#include "endprompt/hf/safetensors.h"
#include "endprompt/hf/tensor_source.h"

namespace endprompt::hf {

/// What travels with a model beside config.json and its weights, as glob patterns.
inline constexpr std::array kCompanions{"tokenizer.json",
                                        "tokenizer.model",
                                        "tokenizer_config.json",
                                        "special_tokens_map.json",
                                        "added_tokens.json",
                                        "vocab.json",
                                        "merges.txt",
                                        "chat_template.*",
                                        "additional_chat_templates/*.jinja",
                                        "generation_config.json",
                                        "LICENSE*",
                                        "NOTICE*",
                                        "USE_POLICY*"};

/// A model's files other than its weights, by relative path.
using ModelFiles = std::map<std::string, std::string>;

/// Where a model's config.json is, and where the rest. They differ for an adapter with a tokenizer.
struct Description {
  fs::path config_folder;
  fs::path tokenizer_folder;
};

/// A model's files, rewritten so that they state only what holds for `extended`.
ModelFiles read_model_files(const Description& description, const Architecture& extended);
void write_model_files(const ModelFiles& files, const fs::path& folder);

struct ExportOptions {
  std::optional<Dtype> dtype;  ///< bf16, unless `export_run` finds that it would lose the training.
  int64_t shard_bytes = 5'000'000'000;
  std::string model_card;
};

/// Writes `weights`, and the files in `description` rewritten for `model`, as a Hugging Face
/// folder, which appears whole or not at all. Weights pass through in small pieces.
void export_model(const Description& description, const Architecture& model,
                  const TensorSource& weights, const ExportOptions& options,
                  const fs::path& destination);

}  // namespace endprompt::hf
