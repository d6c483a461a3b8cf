#include "endprompt/hf/window.h"

#include <algorithm>
#include <cmath>

#include "endprompt/base/file.h"
#include "hf/families.h"
#include "hf/fields.h"

namespace endprompt::hf {
namespace {

/// Scaling is often added to a config whose max_position_embeddings is left as it was.
int64_t scaled_window(const Fields& fields, const Rope& rope, int64_t stated,
                      const fs::path& file) {
  if (rope.scaling == Rope::Scaling::kYarn && !fields.get(kWindowIsExactKey, false))
    return std::max<int64_t>(stated, std::llround(rope.factor * double(rope.original_window)));
  if (rope.scaling != Rope::Scaling::kLinear) return stated;
  // Linear scaling has no original window, so only another field can tell which one is stated.
  for (const char* key : {"max_sequence_length", "max_seq_len", "model_max_length", "seq_length"}) {
    const auto length = fields.get<double>(key, 0);
    if (length > double(stated) && length <= rope.factor * double(stated))
      return std::llround(length);
  }
  // A tokenizer's limit is often arbitrary, so it counts only if it is the scaled window exactly.
  const fs::path settings = file.parent_path() / "tokenizer_config.json";
  const int64_t scaled = std::llround(rope.factor * double(stated));
  const Json tokenizer = fs::exists(settings) ? read_json(settings) : Json();
  return tokenizer.contains("model_max_length") && tokenizer["model_max_length"] == scaled ? scaled
                                                                                           : stated;
}

std::vector<int64_t> sliding_windows_of(const Json& config, const Fields& fields) {
  // The values that transformers assumes.
  constexpr int64_t kUsualSize = 4096;
  constexpr int64_t kUsualFullBlocks = 28;
  const auto type = fields.get<std::string>("model_type", "");
  const bool qwen = type.starts_with("qwen");
  if (qwen ? !fields.get("use_sliding_window", false) : type != "mistral") return {};
  const int64_t size =
      fields.get("sliding_window", config.contains("sliding_window") ? 0 : kUsualSize);
  if (size == 0) return {};

  std::vector sizes(std::min(fields.require<int64_t>("num_hidden_layers"), kMostOfAKind), size);
  const Json kinds = config.value("layer_types", Json());
  for (size_t block = 0; qwen && block < sizes.size(); ++block) {
    const bool slides = kinds.is_array() && block < kinds.size()
                            ? kinds[block] == "sliding_attention"
                            : config.value("max_window_layers", Json(kUsualFullBlocks)) <= block;
    if (!slides) sizes[block] = 0;
  }
  return std::ranges::max(sizes) > 0 ? sizes : std::vector<int64_t>();
}

}  // namespace

Positions read_positions(const Json& config, const std::string& origin) {
  const Fields fields(config, origin);
  const Family* family = find_family(fields.get<std::string>("model_type", ""));
  const char* key = "max_position_embeddings";
  const int64_t stated =
      family != nullptr ? fields.get(key, family->window) : fields.require<int64_t>(key);
  const Rope rope = read_rope(config, stated, origin);
  return {scaled_window(fields, rope, stated, origin), rope, stated,
          sliding_windows_of(config, fields)};
}

}  // namespace endprompt::hf
