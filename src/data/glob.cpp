#include "data/glob.h"

#include <algorithm>
#include <ranges>

#include <fnmatch.h>

#include "endprompt/base/error.h"
#include "endprompt/base/file.h"

namespace endprompt {
namespace {

constexpr std::string_view kHubPrefix = "hf://datasets/";

/// What `folder` holds under names that match `pattern`. As in a shell, `*` skips hidden names.
std::vector<fs::path> children(const fs::path& folder, const std::string& pattern) {
  std::vector<fs::path> found;
  const fs::path listed = folder.empty() ? "." : folder;
  if (!fs::is_directory(listed)) return found;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(listed, error)) {
    const fs::path name = entry.path().filename();
    if (::fnmatch(pattern.c_str(), name.c_str(), FNM_PERIOD) == 0) found.push_back(folder / name);
  }
  if (error) throw InputError("{}: {}", listed.string(), error.message());
  return found;
}

/// `root` and all that lies below it. `entered` keeps a link to a parent from looping.
void descend(const fs::path& root, std::set<fs::path>& found, std::set<fs::path>& entered) {
  found.insert(root);
  const fs::path folder = root.empty() ? "." : root;
  if (!fs::is_directory(folder) || !entered.insert(fs::canonical(folder)).second) return;
  std::vector<fs::path> inside = children(root, "*");
  std::ranges::sort(inside);
  for (const fs::path& child : inside) descend(child, found, entered);
}

std::set<fs::path> with_descendants(const std::set<fs::path>& roots) {
  std::set<fs::path> found;
  std::set<fs::path> entered;
  for (const fs::path& root : roots) descend(root, found, entered);
  return found;
}

std::set<fs::path> expand(const fs::path& pattern) {
  std::set<fs::path> matches{fs::path()};
  for (const fs::path& part : pattern) {
    std::set<fs::path> next;
    if (part == "**") next = with_descendants(matches);
    for (const fs::path& parent : matches) {
      std::error_code unreachable;
      if (fs::exists(parent / part, unreachable)) {  // A literal name wins: "notes [2024]".
        next.insert(parent / part);
      } else if (part != "**") {
        for (const fs::path& child : children(parent, part)) next.insert(child);
      }
    }
    matches = std::move(next);
  }
  return matches;
}

using Names = std::span<const fs::path>;

/// The same rules for a path that is only listed.
bool listed_path_matches(Names path, Names pattern) {
  const auto named = [&](const fs::path& part) {
    return !path.empty() &&
           (part == path.front() || ::fnmatch(part.c_str(), path.front().c_str(), FNM_PERIOD) == 0);
  };
  if (pattern.empty())
    return path.empty() || (named("*") && listed_path_matches(path.subspan(1), {}));
  if (pattern.front() != "**")
    return named(pattern.front()) && listed_path_matches(path.subspan(1), pattern.subspan(1));
  return listed_path_matches(path, pattern.subspan(1)) ||
         (named("*") && listed_path_matches(path.subspan(1), pattern));
}

std::vector<fs::path> names_in(const fs::path& path) {
  return {std::from_range,
          path | std::views::filter([](const fs::path& name) { return !name.empty(); })};
}

fs::path root_of(const fs::path& pattern) {
  fs::path root;
  for (const fs::path& name : names_in(pattern)) {
    std::error_code unreachable;
    if (name.native().find_first_of("*?[") != std::string::npos &&
        !fs::exists(root / name, unreachable))
      break;
    root /= name;
  }
  return root;
}

Matches match_on_hub(const std::string& address) {
  const std::vector<fs::path> names = names_in(address);
  const size_t id_size = std::min<size_t>(2, names.size());
  const auto joined = [](Names part) {
    return std::ranges::fold_left(part, fs::path(), std::divides());
  };
  const auto hub = std::make_shared<const hf::HubDataset>(joined(Names(names).first(id_size)));
  const Names pattern = Names(names).subspan(id_size);
  Matches matches{.pattern = hub->folder() / joined(pattern)};
  matches.root = root_of(matches.pattern);
  for (const auto& [name, bytes] : hub->files()) {
    if (!listed_path_matches(names_in(name), pattern)) continue;
    CorpusFile& file = matches.files.emplace_back(hub->folder() / name);
    file.bytes = bytes;
    file.hub = hub;
  }
  return matches;
}

}  // namespace

Matches match_files(const std::string& pattern) {
  if (pattern.starts_with(kHubPrefix)) return match_on_hub(pattern.substr(kHubPrefix.size()));
  Matches matches{root_of(pattern), pattern};
  for (const fs::path& path : with_descendants(expand(pattern))) {
    if (path.empty() || fs::is_directory(path)) continue;
    std::error_code irregular;  // It is refused if it is chosen.
    const auto bytes = static_cast<int64_t>(fs::file_size(path, irregular));
    matches.files.emplace_back(path).bytes = irregular ? -1 : bytes;
  }
  return matches;
}

}  // namespace endprompt
