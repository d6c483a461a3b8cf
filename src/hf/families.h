#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace endprompt::hf {

/// A model type, with the values that transformers assumes for keys that its config leaves out.
struct Family {
  const char* model_type;
  const char* class_name;
  int64_t window;
  int64_t kv_heads;  // 0: as many as there are query heads.
  int64_t head_dim;  // 0: the hidden size over the heads.
};

inline constexpr std::array<Family, 4> kFamilies{{{"llama", "LlamaForCausalLM", 2048, 0, 0},
                                                  {"mistral", "MistralForCausalLM", 131072, 8, 0},
                                                  {"qwen2", "Qwen2ForCausalLM", 32768, 32, 0},
                                                  {"qwen3", "Qwen3ForCausalLM", 32768, 32, 128}}};

/// Of blocks, of heads, and of a head's size.
inline constexpr int64_t kMostOfAKind = 1024;

/// Null for another type.
inline const Family* find_family(std::string_view model_type) {
  const auto* family = std::ranges::find(kFamilies, model_type, &Family::model_type);
  return family == kFamilies.end() ? nullptr : family;
}

}  // namespace endprompt::hf
