#include "endprompt/hf/export.h"

#include <algorithm>
#include <format>

#include <fnmatch.h>

#include "endprompt/base/parallel.h"
#include "endprompt/hf/layout.h"
#include "endprompt/hf/weights.h"
#include "hf/families.h"

namespace endprompt::hf {
namespace {

/// What transformers reads for our families, apart from what is written anew. Any other key may
/// tell some server of the old window, or of code that the export lacks.
constexpr std::array<std::string_view, 24> kKeptKeys{"attention_bias",    "attention_dropout",
                                                     "bos_token_id",      "dtype",
                                                     "eos_token_id",      "head_dim",
                                                     "hidden_act",        "hidden_size",
                                                     "initializer_range", "intermediate_size",
                                                     "max_window_layers", "mlp_bias",
                                                     "model_type",        "num_attention_heads",
                                                     "num_hidden_layers", "num_key_value_heads",
                                                     "pad_token_id",      "pretraining_tp",
                                                     "rms_norm_eps",      "sep_token_id",
                                                     "torch_dtype",       "transformers_version",
                                                     "use_cache",         "vocab_size"};

Json extended_config(const Json& base, const Architecture& extended) {
  Json config;
  for (const auto& [key, value] : base.items()) {
    const bool slides = !extended.sliding_windows.empty() &&
                        (key.ends_with("sliding_window") || key == "layer_types");
    if (slides || std::ranges::contains(kKeptKeys, key)) config[key] = value;
  }
  const std::string type = config.at("model_type");
  config["architectures"] = {find_family(type)->class_name};
  config["tie_word_embeddings"] = extended.tied_embeddings;
  config["max_position_embeddings"] = extended.window;
  write_rope(extended.rope, config);
  if (extended.rope.scaling == Rope::Scaling::kYarn) config[kWindowIsExactKey] = true;
  if (type != "llama" && extended.sliding_windows.empty()) {
    config["sliding_window"] = nullptr;
    if (type != "mistral") config["use_sliding_window"] = false;
  }
  return config;
}

template <typename Edit>
void edit_json(ModelFiles& files, const std::string& name, Edit edit) {
  if (!files.contains(name)) return;
  Json document = parse_json(files[name], name);
  if (!document.is_object())
    throw InputError("{}: expected a JSON object, found {}", name, excerpt(document));
  edit(document);
  files[name] = document.dump(2) + '\n';
}

void add_companions(const fs::path& folder, ModelFiles& files) {
  for (const fs::path pattern : kCompanions) {
    std::error_code absent;
    for (const auto& entry : fs::directory_iterator(folder / pattern.parent_path(), absent)) {
      const fs::path name = entry.path().filename();
      if (entry.is_regular_file() && ::fnmatch(pattern.filename().c_str(), name.c_str(), 0) == 0) {
        files[pattern.parent_path() / name] = read_file(entry);
      }
    }
  }
}

std::vector<std::vector<TensorInfo>> plan_shards(const Layout& layout, Dtype dtype,
                                                 int64_t shard_bytes) {
  std::vector<std::vector<TensorInfo>> shards;
  int64_t room = 0;
  for (const Unit& unit : layout) {
    for (const Slot& slot : unit.slots) {
      const int64_t bytes = slot.range.size() * size_of(dtype);
      if (bytes > room) {
        shards.emplace_back();
        room = shard_bytes;
      }
      shards.back().push_back({slot.name, slot.shape});
      room -= bytes;
    }
  }
  return shards;
}

void write_shard(const fs::path& path, std::span<const TensorInfo> tensors,
                 const TensorSource& weights, Dtype dtype) {
  SafetensorsWriter writer(path, tensors, dtype);
  for (const TensorInfo& tensor : tensors) {
    weights.stream(tensor.name, {0, tensor.elements()},
                   [&](int64_t, std::span<const float> values) {
                     if (!writer.append(values)) {
                       throw InputError("{} is not finite, or has values that --dtype cannot hold",
                                        tensor.name);
                     }
                   });
  }
  writer.finish();
}

}  // namespace

ModelFiles read_model_files(const Description& description, const Architecture& extended) {
  ModelFiles files;
  add_companions(description.config_folder, files);
  if (description.tokenizer_folder != description.config_folder) {
    std::erase_if(files, [](const auto& file) {
      return file.first.contains("token") || file.first.contains("template");
    });
    add_companions(description.tokenizer_folder, files);
  }
  files["config.json"] =
      extended_config(read_json(description.config_folder / "config.json"), extended).dump(2) +
      '\n';
  edit_json(files, "tokenizer_config.json", [&](Json& config) {
    config["model_max_length"] = extended.window;
    config.erase("max_length");
    if (config.erase("auto_map") == 0) return;  // The class that it names is not exported.
    config["tokenizer_class"] =
        files.contains("tokenizer.json") ? "PreTrainedTokenizerFast" : "LlamaTokenizer";
  });
  edit_json(files, "generation_config.json", [&](Json& config) {
    if (config.contains("max_length")) config["max_length"] = extended.window;
  });
  return files;
}

void write_model_files(const ModelFiles& files, const fs::path& folder) {
  for (const auto& [name, contents] : files) {
    make_folder((folder / name).parent_path());
    File::create(folder / name).write(contents);
  }
}

void export_model(const Description& description, const Architecture& model,
                  const TensorSource& weights, const ExportOptions& options,
                  const fs::path& destination) {
  constexpr std::array kTorchNames{"float32", "float16", "bfloat16"};
  const Layout layout = layout_of(model);
  const Dtype dtype = options.dtype.value_or(Dtype::kBf16);
  const auto shards = plan_shards(layout, dtype, options.shard_bytes);
  const auto shard_name = [&](size_t index) {
    return std::format("model-{:05}-of-{:05}.safetensors", index + 1, shards.size());
  };

  Json index;
  index["metadata"] = {{"total_parameters", parameter_count(layout)},
                       {"total_size", parameter_count(layout) * size_of(dtype)}};
  for (size_t i = 0; i < shards.size(); ++i) {
    for (const TensorInfo& tensor : shards[i]) index["weight_map"][tensor.name] = shard_name(i);
  }
  ModelFiles files = read_model_files(description, model);
  Json config = Json::parse(files.at("config.json"));
  config["dtype"] = config["torch_dtype"] = kTorchNames.at(static_cast<size_t>(dtype));
  files["config.json"] = config.dump(2) + '\n';
  files[kIndexFile] = index.dump(2) + '\n';
  files["README.md"] = options.model_card;

  StagedFolder folder(destination);
  write_model_files(files, folder.path());
  parallel_tasks(std::ssize(shards), [&](int64_t i) {
    write_shard(folder.path() / shard_name(i), shards[i], weights, dtype);
  });
  folder.publish();
}

}  // namespace endprompt::hf
