// A cache file is the tokens as int32, then a JSON footer, then the footer's size as int64.

#include "endprompt/data/token_cache.h"

#include <cstring>
#include <format>
#include <utility>

#include <sys/stat.h>

#include "data/stream_writer.h"
#include "endprompt/base/json.h"
#include "endprompt/base/text.h"

namespace endprompt {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CorpusCounts, tokens, documents, rows, empty_documents,
                                   short_documents, long_examples)

namespace {

/// Raise this when the same files would give another stream or footer; old caches are then rebuilt.
constexpr int kCacheVersion = 3;

/// Tells whether the files have changed without reading them. Unlike the modification time, the
/// change time cannot be carried over by `cp -p` or `rsync`.
std::string stamp_of(std::span<const CorpusFile> files) {
  Hasher hasher;
  hasher.add(std::to_string(kCacheVersion));
  for (const CorpusFile& file : files) {
    const Deal& deal = file.deal;
    hasher.add(std::format("{} {} {} {}\n", file.format ? int(*file.format) : -1, deal.hands,
                           join(deal.taken, ","), deal.stretch_bytes));
    if (file.hub) {  // Its path names the commit.
      hasher.add(file.path.native());
      continue;
    }
    struct stat status{};
    if (::stat(file.path.c_str(), &status) != 0) {
      throw InputError("{}: {}", file.path.string(), std::strerror(errno));
    }
    hasher.add(std::format("{} {} {}.{} {}.{}\n", fs::canonical(file.path).string(), status.st_size,
                           status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
                           status.st_ctim.tv_nsec));
  }
  return hasher.digest();
}

/// The footer of the cache at `path`, if that is whole and was built from these files.
std::optional<Json> current_footer(const fs::path& path, const std::string& stamp) {
  if (!fs::exists(path)) return std::nullopt;
  const File file = File::open(path);
  int64_t footer_size = 0;
  const int64_t footer_end = file.size() - int64_t{sizeof footer_size};
  if (footer_end < 0) return std::nullopt;
  file.read_at(footer_end, std::as_writable_bytes(std::span(&footer_size, 1)));
  if (footer_size <= 0 || footer_size > std::min<int64_t>(footer_end, 4096)) return std::nullopt;
  std::string text(footer_size, '\0');
  file.read_at(footer_end - footer_size, std::as_writable_bytes(std::span(text)));
  Json footer = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!footer.is_object() || footer.value("stamp", "") != stamp) return std::nullopt;
  if (footer.value("tokens", int64_t{-1}) * int64_t{sizeof(TokenId)} != footer_end - footer_size)
    return std::nullopt;
  if (Hasher().add_file(path, footer_end - footer_size).digest() !=
      footer.value("content_hash", ""))
    return std::nullopt;
  return footer;
}

}  // namespace

CorpusCounts& CorpusCounts::operator+=(const CorpusCounts& more) {
  using Counts = CorpusCounts;
  for (const auto count :
       {&Counts::tokens, &Counts::documents, &Counts::rows, &Counts::empty_documents,
        &Counts::short_documents, &Counts::long_examples}) {
    this->*count += more.*count;
  }
  return *this;
}

TokenCache TokenCache::open(const fs::path& path, std::span<const CorpusFile> files,
                            const Tokenizer& tokenizer, const DocumentFormat& format,
                            const std::function<void(const CorpusCounts&)>& report) {
  const std::string stamp = stamp_of(files);
  // A cache that is there needs no lock, so its folder may be read-only.
  std::optional<Json> footer = current_footer(path, stamp);
  if (!footer) make_folder(path.parent_path());
  const auto lock =
      footer ? std::nullopt
             : std::optional(LockFile::wait_for(fs::path(path).replace_extension("lock")));
  if (!footer) footer = current_footer(path, stamp);
  if (footer) return {File::open(path), *footer, footer->at("content_hash")};

  StagedFile staged(path);
  StreamWriter writer(staged.file(), tokenizer, format);
  read_documents(files, tokenizer, format,
                 [&, reported = int64_t{0}](const Passage& passage) mutable {
                   writer.add(passage);
                   if (std::exchange(reported, writer.counts().tokens) != writer.counts().tokens)
                     report(writer.counts());
                 });
  const std::string content_hash = writer.finish();
  footer = writer.counts();
  footer->update({{"stamp", stamp}, {"content_hash", content_hash}});
  const std::string text = footer->dump();
  const int64_t footer_size = std::ssize(text);
  staged.file().write(text);
  staged.file().write(std::as_bytes(std::span(&footer_size, 1)));
  staged.publish();
  return {staged.file(), writer.counts(), content_hash};
}

void TokenCache::append_to(Tokens& tokens, Range range) const {
  const auto* stream = reinterpret_cast<const TokenId*>(file_.bytes().data());
  tokens.insert(tokens.end(), stream + range.begin, stream + range.end);
  file_.release_pages();
}

}  // namespace endprompt
