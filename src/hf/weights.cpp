#include "endprompt/hf/weights.h"

#include <algorithm>
#include <set>

#include "endprompt/base/text.h"

namespace endprompt::hf {

std::vector<fs::path> weight_files(const fs::path& folder) {
  const fs::path single = folder / "model.safetensors";
  const fs::path index = folder / kIndexFile;
  if (fs::exists(single) || !fs::exists(index)) return {single};
  std::set<fs::path> files;
  blame(index, [&] {
    const Json document = read_json(index);
    for (const Json& entry : document.at("weight_map")) {
      const fs::path name = entry.get<std::string>();
      if (name != name.filename() || name.extension() != ".safetensors") {
        throw InputError("{}: {} is not a safetensors file in the same folder", index.string(),
                         excerpt(entry));
      }
      files.insert(folder / name);
    }
  });
  return {files.begin(), files.end()};
}

Weights::Weights(const fs::path& folder, const Layout& layout) {
  const std::vector<fs::path> paths = weight_files(folder);
  const bool pickled = fs::exists(folder / "pytorch_model.bin") ||
                       fs::exists(folder / "pytorch_model.bin.index.json");
  if (pickled && !std::ranges::all_of(paths, [](auto& path) { return fs::exists(path); })) {
    throw InputError(
        "{}: the weights are pickled (pytorch_model.bin); convert them to safetensors with "
        "transformers' from_pretrained and save_pretrained",
        folder.string());
  }
  std::set<std::string> unused;
  for (const fs::path& path : paths) {
    const SafetensorsReader& file = files_.emplace_back(path);
    for (const auto& [name, entry] : file.entries()) {
      homes_[name] = &file;
      // Early Llama 2 conversions saved this buffer, which config.json determines.
      if (!name.ends_with("rotary_emb.inv_freq")) unused.insert(name);
    }
  }

  const std::string listing = paths.size() == 1 ? paths.front() : folder / kIndexFile;
  for (const Unit& unit : layout) {
    for (const Slot& slot : unit.slots) {
      if (unused.erase(slot.name) == 0) {
        throw InputError("{}: tensor {} is missing", listing, slot.name);
      }
      const SafetensorsReader& file = *homes_.at(slot.name);
      if (const auto& shape = file.entries().at(slot.name).shape; shape != slot.shape) {
        throw InputError("{}: {} has shape [{}], but config.json implies [{}]",
                         file.path().string(), slot.name, join(shape, ", "),
                         join(slot.shape, ", "));
      }
    }
  }
  if (unused.erase(kHeadName) > 0) check_tied_copy(layout.front().slots.front());
  if (!unused.empty()) {
    throw InputError("{}: tensor {} has no place in the model that config.json describes", listing,
                     excerpt(*unused.begin()));
  }
}

void Weights::read(const std::string& name, int64_t first, std::span<float> out) const {
  const SafetensorsReader& file = *homes_.at(name);
  file.read(file.entries().at(name), first, out);
}

/// Some tied models store the matrix twice. If the copies differ, either choice would be a guess.
void Weights::check_tied_copy(const Slot& embedding) const {
  const SafetensorsReader& file = *homes_.at(kHeadName);
  bool same = file.entries().at(kHeadName).shape == embedding.shape;
  std::vector<float> head;
  stream(kEmbeddingName, embedding.range, [&](int64_t first, std::span<const float> values) {
    if (!same) return;
    head.resize(values.size());
    read(kHeadName, first, head);
    same = std::ranges::equal(head, values);
  });
  if (!same) {
    throw InputError("{}: {} differs from the embedding, but config.json ties the two",
                     file.path().string(), kHeadName);
  }
}

}  // namespace endprompt::hf
