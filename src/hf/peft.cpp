#include "endprompt/hf/peft.h"

#include <cmath>
#include <ranges>
#include <regex>

#include "endprompt/base/text.h"
#include "hf/fields.h"

namespace endprompt::hf {
namespace {

using Entry = SafetensorsReader::Entry;

class AdaptedWeights : public TensorSource {
 public:
  AdaptedWeights(std::unique_ptr<TensorSource> base, const fs::path& path)
      : file(path), base_(std::move(base)) {}

  void read(const std::string& name, int64_t first, std::span<float> out) const override {
    const auto whole = replaced.find(name);
    whole != replaced.end() ? file.read(*whole->second, first, out) : base_->read(name, first, out);
    if (const auto update = updates.find(name); update != updates.end())
      update->second.add_to(first, out);
  }

  SafetensorsReader file;
  std::map<std::string, const Entry*> replaced;
  std::map<std::string, LowRankUpdate> updates;

 private:
  std::unique_ptr<TensorSource> base_;
};

std::vector<float> matrix_of(const SafetensorsReader& file, const Entry& entry, bool transposed) {
  std::vector<float> stored(entry.elements);
  file.read(entry, 0, stored);
  std::vector<float> result = stored;
  for (int64_t i = 0; transposed && i < entry.elements; ++i)
    result[i % entry.shape[1] * entry.shape[0] + i / entry.shape[1]] = stored[i];
  return result;
}

}  // namespace

PeftAdapter::PeftAdapter(const fs::path& folder)
    : folder_(folder), origin_(folder / kAdapterConfig), config_(read_json(origin_)) {
  const auto refuse = [&](std::string_view key) {
    throw InputError(
        "{}: {} is {}, which is more than plain LoRA; merge it with peft's merge_and_unload",
        origin_, key, excerpt(config_[key]));
  };
  if (config_["peft_type"] != "LORA") refuse("peft_type");
  for (const char* key : {"alora_invocation_tokens", "arrow_config", "ensure_weight_tying",
                          "layer_replication", "use_dora", "use_qalora"}) {
    if (!config_[key].empty() && config_[key] != false) refuse(key);
  }
  // PiSSA and its relatives also change the base, which the adapter's folder does not hold.
  if (const Json& start = config_["init_lora_weights"];
      start.is_string() && start != "gaussian" && start != "eva" && start != "orthogonal")
    refuse("init_lora_weights");
  if (!fs::exists(folder / kAdapterWeights))
    throw InputError("{}: has no {}; save the adapter again with peft", folder.string(),
                     kAdapterWeights);
}

std::string PeftAdapter::base() const {
  return Fields(config_, origin_).require<std::string>("base_model_name_or_path");
}

bool PeftAdapter::unties() const {
  const SafetensorsReader file(folder_ / kAdapterWeights);
  return std::ranges::any_of(file.entries(), [](const auto& entry) {
    return entry.first.contains(".embed_tokens.") || entry.first.contains(".lm_head.");
  });
}

double PeftAdapter::scale(const std::string& module, int64_t rank) const try {
  const Fields fields(config_, origin_);
  double alpha = fields.require<double>("lora_alpha");
  const Json patterns = config_.value("alpha_pattern", Json());
  for (const auto& [pattern, value] : patterns.items()) {
    if (std::regex_match(module, std::regex(std::format(R"((.*\.)?({}))", pattern))))
      alpha = Fields(patterns, origin_).require<double>(pattern);
  }
  return alpha / (fields.get("use_rslora", false) ? std::sqrt(double(rank)) : double(rank));
} catch (const std::regex_error& error) {
  throw InputError("{}: alpha_pattern: {}", origin_, error.what());
}

std::unique_ptr<TensorSource> PeftAdapter::apply(std::unique_ptr<TensorSource> weights,
                                                 const Layout& layout) const {
  auto result = std::make_unique<AdaptedWeights>(std::move(weights), folder_ / kAdapterWeights);
  const SafetensorsReader& file = result->file;
  std::map<std::string, const Entry*> unused;
  for (const auto& [name, entry] : file.entries())
    unused[std::regex_replace(name, std::regex(R"(^base_model\.model\.|base_layer\.)"), "")] =
        &entry;

  for (const Slot& slot : layout | std::views::transform(&Unit::slots) | std::views::join) {
    if (unused.contains(slot.name) && unused[slot.name]->shape == slot.shape)
      result->replaced.insert(unused.extract(slot.name));
    // An embedding is stored as the transpose of a linear layer, so A and B change places.
    const bool embeds = slot.name == kEmbeddingName;
    const std::string module = slot.name.substr(0, slot.name.rfind('.'));
    const auto a = unused.find(embeds ? module + ".lora_embedding_B" : lora_a_of(slot.name));
    const auto b = unused.find(embeds ? module + ".lora_embedding_A" : lora_b_of(slot.name));
    if (a == unused.end() || b == unused.end() || slot.shape.size() != 2) continue;
    const int64_t rank = a->second->elements / slot.shape[1];
    const auto shape = [&](int64_t rows, int64_t columns) {
      return embeds ? std::vector{columns, rows} : std::vector{rows, columns};
    };
    if (a->second->shape != shape(rank, slot.shape[1]) ||
        b->second->shape != shape(slot.shape[0], rank))
      continue;
    result->updates[slot.name] = {matrix_of(file, *a->second, embeds),
                                  matrix_of(file, *b->second, embeds), slot.shape[1],
                                  static_cast<float>(scale(module, rank))};
    unused.erase(a);
    unused.erase(b);
  }
  if (unused.empty()) return result;
  throw InputError("{}: tensor {} of shape [{}] fits nothing in the base model",
                   file.path().string(), excerpt(unused.begin()->first),
                   join(unused.begin()->second->shape, ", "));
}

}  // namespace endprompt::hf
