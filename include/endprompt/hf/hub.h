#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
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

/// The files of a data set on the hub, at one commit.
class HubDataset {
 public:
  /// `id` is OWNER/NAME, with or without @REVISION. The list is fetched once, and then kept.
  explicit HubDataset(const std::string& id);

  /// By path within the repository, with their sizes.
  const std::map<std::string, int64_t>& files() const { return files_; }
  /// Where they are once they have been fetched.
  const std::filesystem::path& folder() const { return folder_; }
  /// `file` lies in that folder.
  void fetch(const std::filesystem::path& file) const;

 private:
  std::string repository_;
  std::filesystem::path folder_;
  std::map<std::string, int64_t> files_;
};

/// Creates a private repository, or accepts a private one that holds no model. Returns its full id.
std::string claim_repository(const std::string& name);
void upload_folder(const std::string& repository, const std::filesystem::path& folder);

}  // namespace endprompt::hf
