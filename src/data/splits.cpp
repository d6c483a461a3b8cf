#include "data/splits.h"

#include <algorithm>
#include <regex>
#include <set>

#include "data/dataset_card.h"
#include "endprompt/base/error.h"
#include "endprompt/base/file.h"

namespace endprompt {
namespace {

enum class Split : uint8_t { kUnnamed, kTraining, kHeldOut };

constexpr std::string_view kHeldOutWords = "validation|valid|dev|val|test|testing|eval|evaluation";

struct Naming {
  Split split = Split::kUnnamed;
  std::string prefix;  ///< The path up to that word, which a data set's splits have in common.
};

/// By the first such word in it.
Naming naming_of(const fs::path& path) {
  static const std::regex word(
      std::format("(?:^|[-._ 0-9/*])((train|training)|{})(?:$|[-._ 0-9/*])", kHeldOutWords));
  std::smatch found;
  if (!std::regex_search(path.native(), found, word)) return {};
  return {found[2].matched ? Split::kTraining : Split::kHeldOut,
          {path.native().begin(), found[1].first}};
}

bool lies_in_a_held_out_folder(const fs::path& path) {
  static const std::regex folder(std::format("(?:^|/)(?:{})/", kHeldOutWords));
  return std::regex_search(path.native(), folder);
}

/// The two layouts in which `datasets` stores a split of any name.
bool is_laid_out_as_a_split(const fs::path& file) {
  static const std::regex shard(R"(/data/\w+-\d{5}-of-\d{5}[^/]*$)");
  return std::regex_search(fs::absolute(file).native().c_str(), shard) ||
         fs::exists(file.parent_path().parent_path() / "dataset_dict.json");
}

}  // namespace

bool is_mostly_a_training_split(const Matches& matches) {
  int64_t lead = 0;
  for (const CorpusFile& file : matches.files) {
    const Split split = naming_of(file.path.lexically_relative(matches.root)).split;
    lead += split == Split::kTraining ? file.bytes : split == Split::kUnnamed ? -file.bytes : 0;
  }
  return lead > 0;
}

std::vector<CorpusFile> in_split(Matches matches, Selection wanted) {
  if (auto declared = in_declared_split(matches, wanted)) return std::move(*declared);
  std::vector<CorpusFile> files = std::move(matches.files);
  const auto below_root = [&](const fs::path& path) {
    return path.lexically_relative(matches.root);
  };
  std::set<std::string> training;
  for (const CorpusFile& file : files) {
    if (const auto [split, prefix] = naming_of(below_root(file.path)); split == Split::kTraining)
      training.insert(prefix);
  }
  const auto held_out = [&](const CorpusFile& file) {
    const fs::path path = below_root(file.path);
    const auto [split, prefix] = naming_of(path);
    if (split == Split::kUnnamed) return !training.empty() && is_laid_out_as_a_split(file.path);
    // A book may be called "the final test.txt".
    return split == Split::kHeldOut &&
           (training.contains(prefix) || file.format || lies_in_a_held_out_folder(path));
  };

  const int64_t held = std::ranges::count_if(files, held_out);
  if (held > 0 && held < std::ssize(files)) {
    std::erase_if(files, [&](const CorpusFile& file) {
      return held_out(file) != (wanted == Selection::kHeldOut);
    });
  } else if (held > 0 && wanted == Selection::kTraining &&
             naming_of(matches.root.filename() / below_root(matches.pattern)).split !=
                 Split::kHeldOut) {
    throw InputError(
        "data.files: \"{}\" has no training split, only files such as {}; to train on those, name "
        "them",
        matches.pattern.string(), below_root(files.front().path).string());
  }
  return files;
}

}  // namespace endprompt
