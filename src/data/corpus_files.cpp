#include "endprompt/data/corpus_files.h"

#include <algorithm>
#include <array>
#include <map>

#include "data/glob.h"
#include "data/selection.h"
#include "endprompt/base/error.h"
#include "endprompt/base/file.h"

namespace endprompt {
namespace {

template <typename T>
std::optional<T> by_extension(const fs::path& path, const std::map<std::string, T>& meanings) {
  const auto found = meanings.find(extension_of(path));
  return found == meanings.end() ? std::nullopt : std::optional(found->second);
}

void require_readable(const CorpusFile& file) {
  if (file.bytes < 0) throw InputError("{}: not a regular file", file.path.string());
  if (is_archive(file)) {
    throw InputError("{}: {} files cannot be read; unpack it", file.path.string(),
                     extension_of(file.unpacked_path()));
  }
}

/// Unpacking or converting a file usually leaves the original beside it.
void require_no_copies(std::span<const CorpusFile> files) {
  std::map<fs::path, const CorpusFile*> by_name;
  for (const CorpusFile& file : files) {
    fs::path name = file.unpacked_path().lexically_normal();
    if (CorpusFile(name).format) name.replace_extension(".rows");
    if (const auto [other, added] = by_name.emplace(name, &file); !added) {
      throw InputError(
          "data.files: {} and {} look like the same data twice; name one kind with a glob, or set "
          "data.select: all",
          other->second->path.string(), file.path.filename().string());
    }
  }
}

}  // namespace

CorpusFile::CorpusFile(fs::path file) : path(std::move(file)) {
  using enum Compression;
  using enum DataFormat;
  static const std::map<std::string, Compression> compressions{
      {".gz", kGzip}, {".zst", kZstd}, {".zstd", kZstd}, {".xz", kXz}, {".bz2", kBzip2}};
  static const std::map<std::string, DataFormat> formats{
      {".jsonl", kJson}, {".ndjson", kJson}, {".json", kJson},
      {".csv", kCsv},    {".tsv", kTsv},     {".parquet", kParquet},
      {".pq", kParquet}, {".arrow", kArrow}, {".feather", kArrow}};
  compression = by_extension(path, compressions).value_or(kNone);
  format = by_extension(unpacked_path(), formats);
}

fs::path CorpusFile::unpacked_path() const {
  return compression == Compression::kNone ? path : path.parent_path() / path.stem();
}

CorpusListing find_corpus_files(std::span<const std::string> patterns,
                                const Config::Reading& reading) {
  CorpusListing listing;
  std::set<fs::path> seen;
  for (const std::string& pattern : patterns) {
    const Matches matches = match_files(pattern);
    CorpusListing chosen = select_files(matches, reading);
    if (chosen.files.empty()) throw InputError("data.files: no file at \"{}\"", pattern);
    listing.left_out.append_range(chosen.left_out);
    for (CorpusFile& file : chosen.files) {
      require_readable(file);
      if (reading.format) file.format = reading.format;
      if (seen.insert(file.hub ? file.path : fs::canonical(file.path)).second)
        listing.files.push_back(std::move(file));
    }
  }
  if (reading.select != Selection::kAll) require_no_copies(listing.files);
  return listing;
}

}  // namespace endprompt
