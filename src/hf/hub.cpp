#include "endprompt/hf/hub.h"

#include <algorithm>
#include <format>
#include <fstream>
#include <regex>

#include <spdlog/spdlog.h>

#include "endprompt/base/process.h"
#include "endprompt/hf/export.h"
#include "endprompt/hf/weights.h"

namespace endprompt::hf {
namespace {

/// Prints the snapshot's folder, or the first line of the error without any credentials.
constexpr const char* kDownload = R"python(
import re, sys
sys.path = [folder for folder in sys.path if folder]  # Nothing from the working directory.
try:
    from huggingface_hub import snapshot_download
    repo, revision, *patterns = sys.argv[1:]
    print(snapshot_download(repo, revision=revision, allow_patterns=patterns), end="")
except Exception as error:
    cause = re.sub(r"Bearer .*|hf_[A-Za-z0-9]{16,}|(?<=//)[^/ ]*(?=@)", "***", str(error).strip())
    print(type(error).__name__, cause.partition("\n")[0], sep=": ", end="")
    sys.exit(1)
)python";

fs::path hub_cache() {
  if (const auto cache = environment("HF_HUB_CACHE")) return *cache;
  if (const auto home = environment("HF_HOME")) return fs::path(*home) / "hub";
  return user_cache_folder() / "huggingface" / "hub";
}

std::string python() {
  if (const auto chosen = environment("ENDPROMPT_PYTHON")) return *chosen;
  return fs::exists(ENDPROMPT_BUILD_PYTHON) ? ENDPROMPT_BUILD_PYTHON : "python3";
}

bool holds(const fs::path& folder, Need need) {
  const auto has = [&](const fs::path& name) { return fs::exists(folder / name); };
  if (!has("config.json")) return false;
  if (need == Need::kConfig) return true;
  if (!has("tokenizer_config.json") || !(has("tokenizer.json") || has("tokenizer.model"))) {
    return false;
  }
  return need == Need::kTokenizer ||
         std::ranges::all_of(weight_files(folder), [](auto& file) { return fs::exists(file); });
}

ModelFolder download(const std::string& id, const std::string& revision, Need need) {
  std::vector<std::string> command{python(), "-c", kDownload, id, revision, "config.json"};
  if (need >= Need::kTokenizer)
    command.insert(command.end(), kCompanions.begin(), kCompanions.end());
  if (need >= Need::kWeights) command.emplace_back("model*.safetensors*");
  spdlog::info("fetching {} from the Hugging Face hub", id);
  const ProgramResult result = run_program(command);
  if (!result.succeeded) {
    throw InputError("{}: no such folder, and the hub download failed ({})", id, result.output);
  }
  const fs::path snapshot = result.output;
  return {snapshot, snapshot.filename()};
}

}  // namespace

ModelFolder locate_model(const std::string& name, Need need) {
  if (fs::is_directory(name)) return {name, ""};
  if (fs::exists(name)) throw InputError("{}: is a file; give the model's folder", name);
  static const std::regex hub_id(R"((\w[\w.-]{0,95})/(\w[\w.-]{0,95}))");
  std::smatch parts;
  if (!std::regex_match(name, parts, hub_id)) {
    throw InputError("{}: no such folder, and not a hub id (owner/name)", name);
  }

  const fs::path repository =
      hub_cache() / std::format("models--{}--{}", parts.str(1), parts.str(2));
  std::string commit;
  if (!(std::ifstream(repository / "refs" / "main") >> commit)) return download(name, "main", need);
  const fs::path snapshot = repository / "snapshots" / commit;
  return holds(snapshot, need) ? ModelFolder{snapshot, commit} : download(name, commit, need);
}

}  // namespace endprompt::hf
