#include "endprompt/hf/export.h"

#include <algorithm>
#include <format>

#include <fnmatch.h>

#include "endprompt/base/parallel.h"
#include "endprompt/hf/layout.h"
#include "endprompt/hf/weights.h"

namespace endprompt::hf {
namespace {

template <typename Edit>
void edit_json(ModelFiles& files, const fs::path& folder, const std::string& name, Edit edit) {
  if (!fs::exists(folder / name)) return;
  Json document = read_json(folder / name);
  edit(document);
  files[name] = document.dump(2) + '\n';
}

std::vector<std::vector<TensorInfo>> plan_shards(const Layout& layout,
                                                 const ExportOptions& options) {
  std::vector<std::vector<TensorInfo>> shards;
  int64_t room = 0;
  for (const Unit& unit : layout) {
    for (const Slot& slot : unit.slots) {
      const int64_t bytes = slot.range.size() * size_of(options.dtype);
      if (bytes > room) {
        shards.emplace_back();
        room = options.shard_bytes;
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

ModelFiles read_model_files(const fs::path& folder, const Architecture& extended) {
  ModelFiles files;
  for (const fs::path pattern : kCompanions) {
    std::error_code absent;
    for (const auto& entry : fs::directory_iterator(folder / pattern.parent_path(), absent)) {
      const fs::path name = entry.path().filename();
      if (entry.is_regular_file() && ::fnmatch(pattern.filename().c_str(), name.c_str(), 0) == 0) {
        files[pattern.parent_path() / name] = read_file(entry);
      }
    }
  }
  edit_json(files, folder, "config.json", [&](Json& config) {
    write_rope(extended.rope, config);
    config["max_position_embeddings"] = extended.window;
    if (extended.rope.scaling == Rope::Scaling::kYarn) config[kWindowIsExactKey] = true;
    config.erase("_name_or_path");
    config.erase("layer_types");
    if (config["model_type"] != "llama") config["sliding_window"] = nullptr;
    if (config.contains("use_sliding_window")) config["use_sliding_window"] = false;
  });
  edit_json(files, folder, "tokenizer_config.json",
            [&](Json& config) { config["model_max_length"] = extended.window; });
  edit_json(files, folder, "generation_config.json", [&](Json& config) {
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

void export_model(const fs::path& description, const Architecture& model,
                  const TensorSource& weights, const ExportOptions& options,
                  const fs::path& destination) {
  constexpr std::array kTorchNames{"float32", "float16", "bfloat16"};
  const Layout layout = layout_of(model);
  const auto shards = plan_shards(layout, options);
  const auto shard_name = [&](size_t index) {
    return std::format("model-{:05}-of-{:05}.safetensors", index + 1, shards.size());
  };

  Json index;
  index["metadata"] = {{"total_parameters", parameter_count(layout)},
                       {"total_size", parameter_count(layout) * size_of(options.dtype)}};
  for (size_t i = 0; i < shards.size(); ++i) {
    for (const TensorInfo& tensor : shards[i]) index["weight_map"][tensor.name] = shard_name(i);
  }
  ModelFiles files = read_model_files(description, model);
  Json config = Json::parse(files.at("config.json"));
  config["dtype"] = config["torch_dtype"] = kTorchNames.at(static_cast<size_t>(options.dtype));
  files["config.json"] = config.dump(2) + '\n';
  files[kIndexFile] = index.dump(2) + '\n';
  files["README.md"] = options.model_card;

  StagedFolder folder(destination);
  write_model_files(files, folder.path());
  parallel_tasks(std::ssize(shards), [&](int64_t i) {
    write_shard(folder.path() / shard_name(i), shards[i], weights, options.dtype);
  });
  folder.publish();
}

}  // namespace endprompt::hf
