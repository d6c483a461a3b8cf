#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace endprompt::hf {

/// How much of a model is needed. Each level includes the ones before it.
enum class Need : uint8_t { kConfig, kTokenizer, kWeights };

struct ModelFolder {
  std::filesystem::path path;
  std::string revision;  ///< The hub commit, or empty for a local folder.
};

/// Finds a local folder, or a hub id in the Hugging Face cache. What the cache lacks is downloaded
/// by huggingface_hub, from the commit that is already there if there is one.
ModelFolder locate_model(const std::string& name, Need need);

}  // namespace endprompt::hf
