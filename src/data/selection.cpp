#include "data/selection.h"

#include <algorithm>
#include <array>
#include <map>
#include <regex>

#include "data/examples.h"
#include "data/peek.h"
#include "data/splits.h"
#include "endprompt/base/file.h"
#include "endprompt/base/text.h"

namespace endprompt {
namespace {

using Files = std::vector<CorpusFile>;

bool is_among(const std::string& word, std::initializer_list<std::string_view> words) {
  return std::ranges::contains(words, word);
}

std::string kind_of(const CorpusFile& file) { return extension_of(file.unpacked_path()); }

/// Tells what endprompt itself wrote: runs, exports, reports and token caches.
class OwnOutput {
 public:
  explicit OwnOutput(fs::path root) : root_(std::move(root)) {}

  bool includes(const fs::path& file) {
    static const std::regex cache(R"([0-9a-f]{16}-[\w-]+\.(tokens|lock))");
    if (std::regex_match(file.filename().native(), cache)) return true;
    fs::path folder = root_;
    for (const fs::path& name : file.lexically_relative(root_)) {
      const Contents& found = contents_of(folder);
      if (found.all_ours || (found.report && is_among(name, {"eval.json", "eval.svg"})))
        return true;
      // A run may share its folder with the corpus.
      if (found.run && is_among(name, {"run.json", "config.json", "metrics.jsonl", "profile.json",
                                       "checkpoints", "eval", "tensorboard"}))
        return true;
      folder /= name;
    }
    return false;
  }

 private:
  struct Contents {
    bool all_ours;
    bool report;
    bool run;
  };

  const Contents& contents_of(const fs::path& folder) {
    const auto [known, added] = folders_.try_emplace(folder);
    const auto has = [&](const char* name) { return fs::is_regular_file(folder / name); };
    if (added) {
      known->second = {
          has("manifest.xxh3") || has("model.safetensors.index.json") || has("endprompt-run.json"),
          has("eval.svg"),
          has("run.json") && read_file(folder / "run.json").contains("\"corpus_fingerprint\"")};
    }
    return known->second;
  }

  fs::path root_;
  std::map<fs::path, Contents> folders_;
};

bool is_prose(const std::string& kind) { return is_among(kind, {"", ".md", ".rst", ".text"}); }

bool is_media(const CorpusFile& file) {
  return is_among(kind_of(file),
                  {".gif", ".ico", ".jpeg", ".jpg", ".png", ".pyc", ".svg", ".webp"});
}

/// What `datasets` and cluster jobs leave beside the data.
bool is_bookkeeping(const CorpusFile& file) {
  const std::string name = file.path.filename();
  return is_among(name, {"dataset_dict.json", "dataset_info.json", "dataset_infos.json",
                         "dummy_data.zip", "state.json"}) ||
         (name.starts_with('_') && kind_of(file).empty()) ||
         (name.starts_with("cache-") && fs::exists(file.path.parent_path() / "state.json"));
}

bool is_notice(const CorpusFile& file) {
  return !file.format &&
         is_among(lower_case(file.path.stem()),
                  {"authors", "changelog", "checksums", "citation", "copying", "licence", "license",
                   "md5sums", "notice", "readme", "requirements", "sha256sums", "urls"});
}

/// The files of one extension.
struct Kind {
  int64_t bytes = 0;
  int64_t count = 0;
  const CorpusFile* largest = nullptr;
  bool rows = false;
};

std::map<std::string, Kind> kinds_of(const Files& files, const Config::Reading& reading) {
  std::map<std::string, Kind> kinds;
  for (const CorpusFile& file : files) {
    if (is_notice(file)) continue;
    Kind& kind = kinds[kind_of(file)];
    kind.bytes += file.bytes;
    ++kind.count;
    if (kind.largest == nullptr || file.bytes > kind.largest->bytes) kind.largest = &file;
  }
  for (auto& [name, kind] : kinds) {
    const CorpusFile& file = *kind.largest;
    const bool at_hand = !file.hub && file.bytes > 0;
    kind.rows = file.format || is_archive(file) ||
                (at_hand && detect_format(file, reading.text_field) != DataFormat::kText);
  }
  if (!kinds.empty() && reading.format.value_or(DataFormat::kText) != DataFormat::kText)
    std::ranges::max_element(kinds, {}, [](auto& each) { return each.second.bytes; })->second.rows =
        true;
  return kinds;
}

/// A small file of rows or of settings that has none of our fields, such as stats.json.
bool describes_the_data(const CorpusFile& file, const std::string& text_field) {
  if (file.hub || !file.format || file.bytes <= 0) return false;
  const Json row = first_row(file, text_field);
  return row.is_object() && !is_example(row) && !row.contains("input_ids") &&
         (!row.contains(text_field) || row[text_field].is_object());
}

/// A data set is its rows and its .txt files. A tree of documents or of code, in which those are
/// rare, is all of its text.
Files data_among(Files files, const Matches& matches, const Config::Reading& reading) {
  constexpr int64_t kRare = 10;  // One byte in so many.
  constexpr int64_t kFewFiles = 100;
  std::erase_if(files,
                [](const CorpusFile& file) { return is_media(file) || is_bookkeeping(file); });
  const Files candidates = files;
  const auto kinds = kinds_of(candidates, reading);
  int64_t rows = 0;
  int64_t text = 0;
  int64_t rest = 0;
  int64_t prose = 0;
  for (const auto& [name, kind] : kinds) {
    (kind.rows ? rows : name == ".txt" ? text : rest) += kind.bytes;
    if (!kind.rows && is_prose(name)) prose += kind.bytes;
  }
  if (kinds.empty() || kRare * (rows + text) < rest) {
    const Matches tree{matches.root, matches.pattern, files};
    return is_mostly_a_training_split(tree) ? in_split(tree, reading.select) : files;
  }

  std::erase_if(files, [&](const CorpusFile& file) {
    if (is_notice(file)) return true;
    const std::string name = kind_of(file);
    if (const Kind& kind = kinds.at(name); kind.rows) {
      // One shard of many that lacks the field is a fault, and reading it will say so.
      const bool stands_apart = kind.count == 1 || (name == ".json" && kind.count <= kFewFiles &&
                                                    file.path.extension() == name);
      const bool minor = file.bytes < std::max<int64_t>(1 << 16, (rows + text) / kRare);
      return stands_apart && minor && describes_the_data(file, reading.text_field);
    }
    return name != ".txt" && (rows > prose || !is_prose(name));
  });
  // If no file has the field, the reader's refusal says most.
  if (files.empty())
    std::ranges::copy_if(candidates, std::back_inserter(files),
                         [](const CorpusFile& file) { return file.format.has_value(); });
  return in_split({matches.root, matches.pattern, std::move(files)}, reading.select);
}

}  // namespace

bool is_archive(const CorpusFile& file) {
  return is_among(kind_of(file), {".7z", ".tar", ".tgz", ".zip"});
}

CorpusListing select_files(const Matches& matches, const Config::Reading& reading) {
  Files files = matches.files;
  if (files.size() == 1 && files.front().path == matches.root) return {files};
  OwnOutput own(matches.root);
  std::erase_if(files, [&](const CorpusFile& file) { return own.includes(file.path); });

  CorpusListing listing{files};
  if (reading.select != Selection::kAll) {
    listing.files = data_among(files, matches, reading);
  } else if (std::ranges::any_of(files,
                                 [](const CorpusFile& file) { return file.format.has_value(); })) {
    std::erase_if(listing.files, [](const CorpusFile& file) {
      return !file.format && is_among(lower_case(file.path.stem()), {"readme", "license"});
    });
  }
  for (auto kept = listing.files.begin(); const CorpusFile& file : files) {
    if (kept != listing.files.end() && kept->path == file.path) {
      ++kept;
    } else {
      listing.left_out.push_back(file.path);
    }
  }
  return listing;
}

}  // namespace endprompt
