#include "config/suggest.h"

#include <map>
#include <ranges>

#include "endprompt/base/text.h"

namespace endprompt::config {
namespace {

/// What transformers, TRL, axolotl, LLaMA-Factory and torchtune call our keys.
const std::map<std::string, std::vector<std::string>>& foreign_names() {
  static const std::map<std::string, std::vector<std::string>> names{
      {"model", {"base_model", "model_name", "model_name_or_path", "model_path"}},
      {"output", {"out", "output_dir", "save_dir"}},
      {"data.files",
       {"data_files", "data_path", "dataset", "dataset_name", "datasets", "train_file"}},
      {"data.text_field", {"dataset_text_field", "text_column", "text_key"}},
      {"data.sequence_length",
       {"block_size", "cutoff_len", "max_length", "max_seq_len", "max_seq_length", "seq_len",
        "sequence_len"}},
      {"data.held_out", {"val_set_size", "val_size", "validation_split"}},
      {"context.target_length",
       {"context_length", "max_position_embeddings", "model_max_length", "target"}},
      {"context.rope", {"rope_scaling", "rope_type"}},
      {"lora.rank", {"lora_r", "lora_rank", "r"}},
      {"lora.alpha", {"lora_alpha"}},
      {"train.epochs", {"num_epochs", "num_train_epochs"}},
      {"train.steps", {"max_iters", "max_steps", "num_steps"}},
      {"train.batch_size", {"global_batch_size", "gradient_accumulation_steps"}},
      {"train.micro_batch_size", {"per_device_train_batch_size"}},
      {"train.learning_rate", {"lr", "max_lr"}},
      {"train.warmup_steps", {"num_warmup_steps", "warmup", "warmup_ratio"}},
      {"train.schedule", {"lr_scheduler", "lr_scheduler_type", "scheduler"}},
      {"train.weight_decay", {"wd"}},
      {"train.max_grad_norm", {"clip_grad_norm", "grad_clip", "gradient_clipping"}},
      {"train.precision", {"bf16", "dtype", "fp16", "mixed_precision", "torch_dtype"}},
      {"train.recompute", {"activation_checkpointing", "gradient_checkpointing"}},
      {"train.sharding", {"deepspeed", "fsdp"}},
      {"eval.every_steps", {"eval_steps"}},
      {"checkpoint.every_steps", {"save_steps"}},
      {"checkpoint.keep", {"save_total_limit"}}};
  return names;
}

std::string leaf_of(const std::string& name) { return name.substr(name.rfind('.') + 1); }

}  // namespace

// Someone who writes "learning_rate" at the top level means train.learning_rate, however far apart
// the two names are, so a key's last part is a candidate too.
std::string suggest_key(const std::string& unknown, const std::vector<Key>& keys) {
  std::map<std::string, std::string> meanings;
  for (const Key& key : keys) {
    meanings.emplace(key.name, key.name);
    meanings.emplace(leaf_of(key.name), key.name);
  }
  for (const auto& [ours, theirs] : foreign_names()) {
    for (const std::string& name : theirs) meanings.emplace(name, ours);
  }
  if (const auto exact = meanings.find(leaf_of(unknown)); exact != meanings.end())
    return exact->second;
  const std::vector<std::string> spellings(std::from_range, meanings | std::views::keys);
  return meanings[nearest(unknown, spellings)];
}

}  // namespace endprompt::config
