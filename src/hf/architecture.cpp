#include "endprompt/hf/architecture.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>

#include "hf/families.h"
#include "hf/fields.h"

namespace endprompt::hf {

Architecture read_architecture(const std::filesystem::path& folder) {
  const std::string origin = folder / "config.json";
  const Json config = read_json(origin);
  const Fields fields(config, origin);

  const auto type = fields.require<std::string>("model_type");
  const auto* family = find_family(type);
  if (family == nullptr) fields.refuse("model_type", "llama, mistral, qwen2 or qwen3");
  if (fields.get<std::string>("hidden_act", "silu") != "silu") fields.refuse("hidden_act", "silu");
  if (fields.get("mlp_bias", false)) fields.refuse("mlp_bias", "false");
  if (type != "qwen2" && fields.get("attention_bias", false)) {
    fields.refuse("attention_bias", "false");
  }
  if (!config.value("quantization_config", Json()).is_null()) {
    throw InputError("{}: the model is quantized; start from its full-precision weights", origin);
  }

  // For these keys a null means "derive it" or "none", and only absence means the family's value.
  const auto if_absent = [&](const char* key, int64_t usual, int64_t derived) {
    return fields.get(key, config.contains(key) || usual == 0 ? derived : usual);
  };
  Architecture model;
  model.vocab_size = fields.require<int64_t>("vocab_size");
  model.hidden_size = fields.require<int64_t>("hidden_size");
  model.intermediate_size = fields.require<int64_t>("intermediate_size");
  model.blocks = fields.require<int64_t>("num_hidden_layers");
  model.heads = fields.require<int64_t>("num_attention_heads");
  model.kv_heads = if_absent("num_key_value_heads", family->kv_heads, model.heads);
  model.head_dim = if_absent("head_dim", family->head_dim, model.hidden_size / model.heads);
  model.norm_epsilon = fields.get("rms_norm_eps", 1e-6);
  model.initializer_range = fields.get("initializer_range", 0.02);
  model.tied_embeddings = fields.get("tie_word_embeddings", false);
  model.qkv_bias = type == "qwen2";
  model.qk_norm = type == "qwen3";
  // Memory and 64-bit sizes hold within these, whatever the other sizes are.
  for (const auto& [key, count] : {std::pair("num_hidden_layers", model.blocks),
                                   {"num_attention_heads", model.heads},
                                   {"head_dim", model.head_dim}}) {
    if (count > kMostOfAKind) fields.refuse(key, std::format("at most {}", kMostOfAKind));
  }
  if (model.heads % model.kv_heads != 0) {
    fields.refuse("num_key_value_heads", "a divisor of num_attention_heads");
  }
  if (model.head_dim < 4 || model.head_dim % 2 != 0) {
    throw InputError("{}: the head size must be even and at least 4, found {}", origin,
                     model.head_dim);
  }

  const Positions positions = read_positions(config, origin);
  model.window = positions.window;
  model.rope = positions.rope;
  model.stated_window = positions.stated_window;
  model.sliding_windows = positions.sliding_windows;
  return model;
}

std::vector<int32_t> read_eos_ids(const std::filesystem::path& folder) {
  std::vector<int32_t> ids;
  for (const auto& file : {folder / "config.json", folder / "generation_config.json"}) {
    if (!std::filesystem::exists(file)) continue;
    blame(file, [&] {  // A number iterates as a list of itself, and null as an empty one.
      for (const Json& id : read_json(file).value("eos_token_id", Json())) ids.push_back(id);
    });
  }
  return ids;
}

}  // namespace endprompt::hf
