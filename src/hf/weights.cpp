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

bool has_weights(const fs::path& folder) {
  return std::ranges::all_of(weight_files(folder), [](auto& file) { return fs::exists(file); });
}

Weights::Weights(const fs::path& folder, bool tied) {
  const bool pickled = fs::exists(folder / "pytorch_model.bin") ||
                       fs::exists(folder / "pytorch_model.bin.index.json");
  if (pickled && !has_weights(folder)) {
    throw InputError(
        "{}: the weights are pickled (pytorch_model.bin); convert them to safetensors with "
        "transformers' from_pretrained and save_pretrained",
        folder.string());
  }
  const std::vector<fs::path> paths = weight_files(folder);
  listing_ = paths.size() == 1 ? paths.front() : folder / kIndexFile;
  for (const fs::path& path : paths) {
    const SafetensorsReader& file = files_.emplace_back(path);
    for (const auto& [name, entry] : file.entries()) {
      // Early Llama 2 conversions saved this buffer, which config.json determines.
      if (name.ends_with("rotary_emb.inv_freq")) continue;
      // A model that was saved without its head has no prefix.
      const bool prefixed = name.starts_with("model.") || name.starts_with("lm_head.");
      homes_[prefixed ? name : "model." + name] = {&file, &entry};
    }
  }
  for (const auto& [stored, other] :
       {std::pair(kEmbeddingName, kHeadName), {kHeadName, kEmbeddingName}}) {
    if (tied && homes_.contains(stored)) homes_.emplace(other, homes_.at(stored));
  }
}

void Weights::require(const Layout& layout) const {
  std::map<std::string, Home> unused = homes_;
  for (const Unit& unit : layout) {
    for (const Slot& slot : unit.slots) {
      const auto home = unused.extract(slot.name);
      if (!home) throw InputError("{}: tensor {} is missing", listing_, slot.name);
      if (const auto& [file, entry] = home.mapped(); entry->shape != slot.shape) {
        throw InputError("{}: {} has shape [{}], but config.json implies [{}]",
                         file->path().string(), slot.name, join(entry->shape, ", "),
                         join(slot.shape, ", "));
      }
    }
  }
  unused.erase(kHeadName);  // If it is left, it is tied.
  if (!unused.empty()) {
    throw InputError("{}: tensor {} has no place in the model that config.json describes", listing_,
                     excerpt(unused.begin()->first));
  }
}

bool Weights::head_differs() const {
  if (!homes_.contains(kHeadName) || !homes_.contains(kEmbeddingName)) return false;
  const SafetensorsReader::Entry* head = homes_.at(kHeadName).entry;
  const SafetensorsReader::Entry* embedding = homes_.at(kEmbeddingName).entry;
  if (head == embedding) return false;
  bool same = head->shape == embedding->shape;
  std::vector<float> copy;
  stream(kEmbeddingName, {0, embedding->elements},
         [&](int64_t first, std::span<const float> values) {
           if (!same) return;
           copy.resize(values.size());
           read(kHeadName, first, copy);
           same = std::ranges::equal(copy, values);
         });
  return !same;
}

void Weights::read(const std::string& name, int64_t first, std::span<float> out) const {
  const auto& [file, entry] = homes_.at(name);
  file->read(*entry, first, out);
}

}  // namespace endprompt::hf
