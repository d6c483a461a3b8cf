#include "data/splits.h"

#include <algorithm>
#include <regex>

#include "endprompt/base/error.h"
#include "endprompt/base/file.h"

namespace endprompt {
namespace {

enum class Split : uint8_t { kUnnamed, kTraining, kHeldOut };

constexpr std::string_view kHeldOutWords = "validation|valid|dev|val|test|testing|eval|evaluation";

/// By the first such word in it.
Split split_named_in(const fs::path& path) {
  static const std::regex word(
      std::format("(?:^|[-._ 0-9/*])(?:(train|training)|{})(?:$|[-._ 0-9/*])", kHeldOutWords));
  std::smatch found;
  if (!std::regex_search(path.native(), found, word)) return Split::kUnnamed;
  return found[1].matched ? Split::kTraining : Split::kHeldOut;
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

std::vector<CorpusFile> in_split(std::vector<CorpusFile> files, const Matches& matches,
                                 Selection wanted) {
  const auto below_root = [&](const fs::path& path) {
    return path.lexically_relative(matches.root);
  };
  const bool has_training = std::ranges::any_of(files, [&](const CorpusFile& file) {
    return split_named_in(below_root(file.path)) == Split::kTraining;
  });
  const auto held_out = [&](const CorpusFile& file) {
    const fs::path path = below_root(file.path);
    const Split split = split_named_in(path);
    if (split == Split::kUnnamed) return has_training && is_laid_out_as_a_split(file.path);
    // A book may be called "the final test.txt".
    return split == Split::kHeldOut &&
           (has_training || file.format || lies_in_a_held_out_folder(path));
  };

  const int64_t held = std::ranges::count_if(files, held_out);
  if (held > 0 && held < std::ssize(files)) {
    std::erase_if(files, [&](const CorpusFile& file) {
      return held_out(file) != (wanted == Selection::kHeldOut);
    });
  } else if (held > 0 && wanted == Selection::kTraining &&
             split_named_in(matches.root.filename() / below_root(matches.pattern)) !=
                 Split::kHeldOut) {
    throw InputError(
        "data.files: \"{}\" has no training split, only files such as {}; to train on those, name "
        "them",
        matches.pattern.string(), below_root(files.front().path).string());
  }
  return files;
}

}  // namespace endprompt
