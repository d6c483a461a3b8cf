#include "endprompt/hf/hub.h"

#include <fstream>
#include <regex>

#include <spdlog/spdlog.h>

#include "endprompt/base/hash.h"
#include "endprompt/base/process.h"
#include "endprompt/hf/export.h"
#include "endprompt/hf/peft.h"
#include "endprompt/hf/python.h"
#include "endprompt/hf/weights.h"
#include "hf/python_sources.h"

namespace endprompt::hf {
namespace {

PythonModule& hub_client() {
  static PythonModule client(python::kHub);
  return client;
}

fs::path hub_cache() {
  if (const auto cache = environment("HF_HUB_CACHE")) return expand_home(*cache);
  if (const auto home = environment("HF_HOME")) return fs::path(expand_home(*home)) / "hub";
  return user_cache_folder() / "huggingface" / "hub";
}

/// Where the cache keeps a repository of "models" or "datasets", if `id` is OWNER/NAME.
std::optional<fs::path> cached_repository(const char* kind, const std::string& id) {
  static const std::regex hub_id(R"((\w[\w.-]{0,95})/(\w[\w.-]{0,95}))");
  std::smatch parts;
  if (!std::regex_match(id, parts, hub_id)) return std::nullopt;
  return hub_cache() / std::format("{}--{}--{}", kind, parts.str(1), parts.str(2));
}

bool holds(const fs::path& folder, Need need) {
  const auto has = [&](const fs::path& name) { return fs::exists(folder / name); };
  if (has(kAdapterConfig) && !has(kAdapterWeights)) return false;
  if (!has("config.json")) return has(kAdapterConfig);
  if (need == Need::kConfig) return true;
  if (!has("tokenizer_config.json") || !(has("tokenizer.json") || has("tokenizer.model"))) {
    return false;
  }
  return need == Need::kTokenizer || has_weights(folder);
}

ModelFolder download(const std::string& id, const std::string& revision, Need need) {
  const auto fetch = [&](const std::vector<std::string>& patterns) -> fs::path {
    return hub_client().call("download_model",
                             {{"repo", id}, {"revision", revision}, {"patterns", patterns}},
                             id + ": no such folder, and the hub download failed");
  };
  std::vector<std::string> patterns{"config.json", kAdapterConfig, kAdapterWeights};
  if (need >= Need::kTokenizer) patterns.append_range(kCompanions);
  if (need >= Need::kWeights) patterns.emplace_back("model*.safetensors*");
  spdlog::info("fetching {} from the Hugging Face hub", id);
  const fs::path snapshot = fetch(patterns);
  // An adapter may bring a tokenizer, and its folder has no other way to say so.
  if (need == Need::kConfig && fs::exists(snapshot / kAdapterConfig))
    fetch({std::from_range, kCompanions});
  return {snapshot, snapshot.filename()};
}

}  // namespace

ModelFolder locate_model(const std::string& name, Need need) {
  if (fs::is_directory(name)) return {name, ""};
  if (fs::exists(name)) throw InputError("{}: is a file; give the model's folder", name);
  const auto repository = cached_repository("models", name);
  if (!repository) throw InputError("{}: no such folder, and not a hub id (owner/name)", name);
  std::string commit;
  if (!(std::ifstream(*repository / "refs" / "main") >> commit))
    return download(name, "main", need);
  const fs::path snapshot = *repository / "snapshots" / commit;
  return holds(snapshot, need) ? ModelFolder{snapshot, commit} : download(name, commit, need);
}

HubDataset::HubDataset(const std::string& id) : repository_(id.substr(0, id.find('@'))) {
  const std::string revision = id.contains('@') ? id.substr(id.find('@') + 1) : "main";
  const auto home = cached_repository("datasets", repository_);
  if (!home)
    throw InputError("data.files: expected hf://datasets/OWNER/NAME/GLOB, found {}", excerpt(id));
  const fs::path list =
      user_cache_folder() / "endprompt" / "datasets" /
      std::format("{}-{}.json", home->filename().string(), Hasher().add(revision).digest());
  if (!fs::exists(list)) {
    const Json found =
        hub_client().call("list_dataset", {{"repo", repository_}, {"revision", revision}},
                          std::format("data.files: cannot list {} on the hub", id));
    make_folder(list.parent_path());
    const LockFile lock = LockFile::wait_for(fs::path(list) += ".lock");
    write_json(list, found);
  }
  blame(list, [&] {
    const Json listed = read_json(list);
    folder_ = *home / "snapshots" / listed.at("commit").get<std::string>();
    files_ = listed.at("files");
  });
}

void HubDataset::fetch(const fs::path& file) const {
  if (fs::exists(file)) return;
  const std::string name = file.lexically_relative(folder_);
  spdlog::info("fetching {} of {}", name, repository_);
  hub_client().call("download_shard",
                    {{"repo", repository_},
                     {"commit", folder_.filename()},
                     {"name", name},
                     {"cache", hub_cache()}},
                    std::format("data.files: cannot fetch {} of {}", name, repository_));
}

std::string claim_repository(const std::string& name) {
  return hub_client().call("claim_repository", {{"name", name}},
                           std::format("--push: cannot use {}", name));
}

void upload_folder(const std::string& repository, const fs::path& folder) {
  hub_client().call(
      "upload", {{"repo", repository}, {"folder", folder}},
      std::format(
          "--push: the export is whole, but its upload to {} failed; `hf upload` can finish it",
          repository));
}

}  // namespace endprompt::hf
