#include "data/dataset_card.h"

#include <algorithm>
#include <ranges>
#include <set>

#include <fnmatch.h>
#include <yaml-cpp/yaml.h>

#include "endprompt/base/error.h"
#include "endprompt/base/file.h"

namespace endprompt {
namespace {

/// One of a card's `configs`.
struct Subset {
  std::string name;
  bool is_default;
  std::vector<CorpusFile> training;
  std::vector<CorpusFile> held_out;
};

/// A card may give one item in place of a list.
std::vector<YAML::Node> items_of(const YAML::Node& node) {
  if (!node) return {};
  return node.IsSequence() ? std::vector<YAML::Node>(node.begin(), node.end()) : std::vector{node};
}

YAML::Node front_matter_of(const fs::path& card) {
  const std::string text = fs::is_regular_file(card) ? read_file(card) : "";
  const size_t begin = text.find("---");
  const size_t end = text.find("\n---", begin);
  const bool declares = begin <= 3 && end != std::string::npos && text.find("\nconfigs:") < end;
  return declares ? YAML::Load(text.substr(begin, end - begin)) : YAML::Node(YAML::NodeType::Map);
}

Subset subset_of(const YAML::Node& config, const Matches& matches) {
  const auto name = config["config_name"].as<std::string>("default");
  Subset subset{name, config["default"].as<bool>(name == "default")};
  const fs::path folder = matches.root / config["data_dir"].as<std::string>("");
  for (const YAML::Node& entry : items_of(config["data_files"])) {
    const bool trains = !entry.IsMap() || entry["split"].as<std::string>().starts_with("train");
    for (const YAML::Node& path : items_of(entry.IsMap() ? entry["path"] : entry)) {
      auto pattern = fs::path(path.as<std::string>()).lexically_normal().string();
      // Here a star crosses folders too.
      if (const size_t at = pattern.find("**/"); at != std::string::npos) pattern.erase(at + 1, 2);
      const auto is_meant = [&](const CorpusFile& file) {
        return ::fnmatch(pattern.c_str(), file.path.lexically_relative(folder).c_str(), 0) == 0;
      };
      (trains ? subset.training : subset.held_out)
          .append_range(matches.files | std::views::filter(is_meant));
    }
  }
  return subset;
}

}  // namespace

std::optional<std::vector<CorpusFile>> in_declared_split(const Matches& matches, Selection wanted) {
  const fs::path card = matches.root / "README.md";
  if (!fs::is_directory(matches.pattern)) return std::nullopt;
  std::vector<Subset> subsets;
  try {
    const YAML::Node front_matter = front_matter_of(card);
    for (const YAML::Node& config : items_of(front_matter["configs"]))
      subsets.push_back(subset_of(config, matches));
  } catch (const YAML::Exception& error) {
    throw InputError("{}: its configs cannot be read: {}", card.string(), error.msg);
  }
  // Often only one of them has been downloaded.
  std::erase_if(subsets, [](const Subset& subset) { return subset.training.empty(); });
  if (subsets.empty()) return std::nullopt;
  const auto chosen =
      subsets.size() == 1 ? subsets.begin() : std::ranges::find_if(subsets, &Subset::is_default);
  if (chosen == subsets.end()) {
    throw InputError(
        "{}: has several configs and no default, such as {} and {}; name the files of one",
        card.string(), subsets[0].name, subsets[1].name);
  }
  const auto& meant = wanted == Selection::kHeldOut && !chosen->held_out.empty() ? chosen->held_out
                                                                                 : chosen->training;
  const std::set<fs::path> paths(std::from_range, meant | std::views::transform(&CorpusFile::path));
  std::vector<CorpusFile> files = matches.files;
  std::erase_if(files, [&](const CorpusFile& file) { return !paths.contains(file.path); });
  return files;
}

}  // namespace endprompt
