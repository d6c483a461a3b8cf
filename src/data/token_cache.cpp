// A cache file is the tokens as int32, then a JSON footer, then the footer's size as int64.

#include "endprompt/data/token_cache.h"

#include <chrono>
#include <cstring>

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include "endprompt/base/hash.h"
#include "endprompt/base/json.h"
#include "endprompt/base/process.h"
#include "endprompt/data/documents.h"

namespace endprompt {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TokenCache::Summary, tokens, documents, empty_documents,
                                   short_documents, content_hash)

namespace {

/// Raise this when the same files would give another stream; old caches are then rebuilt.
constexpr int kCacheVersion = 1;

/// Frames documents and writes them out, holding no more than `min_tokens` of one.
class StreamWriter {
 public:
  StreamWriter(File& file, const Tokenizer& tokenizer, int64_t min_tokens)
      : file_(file), bos_(tokenizer.bos()), eos_(tokenizer.eos()), min_tokens_(min_tokens) {}

  void add(const Passage& passage) {
    if (!passage.tokens.empty()) {
      // Rows that were tokenized elsewhere may bring their own BOS and EOS.
      const bool has_bos = length_ == 0 && passage.tokens.front() == bos_;
      if (length_ == 0 && bos_ && !has_bos) pending_.push_back(*bos_);
      pending_.insert(pending_.end(), passage.tokens.begin(), passage.tokens.end());
      length_ += std::ssize(passage.tokens);
      has_eos_ = passage.tokens.back() == eos_;
    }
    const bool kept = length_ > 0 && length_ >= min_tokens_;
    if (passage.ends_document) {
      if (kept && eos_ && !has_eos_) pending_.push_back(*eos_);
      if (!kept) pending_.resize(settled_);
      ++(kept          ? summary_.documents
         : length_ > 0 ? summary_.short_documents
                       : summary_.empty_documents);
      length_ = 0;
    }
    if (!kept) return;
    settled_ = pending_.size();
    if (settled_ >= kBufferTokens) flush();
  }

  TokenCache::Summary finish() {
    flush();
    summary_.content_hash = hasher_.digest();
    return summary_;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr size_t kBufferTokens = size_t{1} << 18;
  static constexpr std::chrono::seconds kReportInterval{10};

  void flush() {
    const auto bytes = std::as_bytes(std::span(pending_));
    file_.write(bytes);
    hasher_.add(bytes);
    summary_.tokens += std::ssize(pending_);
    pending_.clear();
    settled_ = 0;
    if (Clock::now() - reported_ < kReportInterval) return;
    spdlog::info("tokenizing: {} documents, {} tokens so far", summary_.documents, summary_.tokens);
    reported_ = Clock::now();
  }

  File& file_;
  std::optional<TokenId> bos_;
  std::optional<TokenId> eos_;
  int64_t min_tokens_;

  Tokens pending_;
  size_t settled_ = 0;  // How much of `pending_` is sure to be kept.
  int64_t length_ = 0;  // Of the open document.
  bool has_eos_ = false;
  Hasher hasher_;
  TokenCache::Summary summary_;
  Clock::time_point reported_ = Clock::now();
};

/// Names the cache. A corpus whose files change keeps its name, so the stale cache is replaced.
std::string cache_name(const Config::Data& data, const Tokenizer& tokenizer, int64_t vocab_size) {
  Hasher hasher;
  for (const std::string& pattern : data.files) hasher.add(fs::absolute(pattern).native() + '\n');
  hasher.add(fmt::format("{} {} {} {}", tokenizer.fingerprint(), vocab_size,
                         data.min_document_tokens, data.text_field));
  return hasher.digest();
}

/// Tells whether the files have changed without reading them. Unlike the modification time, the
/// change time cannot be carried over by `cp -p` or `rsync`.
std::string stamp_of(std::span<const CorpusFile> files) {
  Hasher hasher;
  hasher.add(std::to_string(kCacheVersion));
  for (const CorpusFile& file : files) {
    struct stat status{};
    if (::stat(file.path.c_str(), &status) != 0) {
      throw InputError("{}: {}", file.path.string(), std::strerror(errno));
    }
    hasher.add(fmt::format("{} {} {}.{} {}.{}\n", fs::canonical(file.path).string(), status.st_size,
                           status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
                           status.st_ctim.tv_nsec));
  }
  return hasher.digest();
}

/// The summary of the cache at `path`, if that is whole and was built from these files.
std::optional<TokenCache::Summary> current_summary(const fs::path& path, const std::string& stamp) {
  if (!fs::exists(path)) return std::nullopt;
  const File file = File::open(path);
  int64_t footer_size = 0;
  const int64_t footer_end = file.size() - int64_t{sizeof footer_size};
  if (footer_end < 0) return std::nullopt;
  file.read_at(footer_end, std::as_writable_bytes(std::span(&footer_size, 1)));
  if (footer_size <= 0 || footer_size > std::min<int64_t>(footer_end, 4096)) return std::nullopt;
  std::string text(footer_size, '\0');
  file.read_at(footer_end - footer_size, std::as_writable_bytes(std::span(text)));
  const Json footer = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!footer.is_object() || footer.value("stamp", "") != stamp) return std::nullopt;
  TokenCache::Summary summary = footer;
  if (summary.tokens * int64_t{sizeof(TokenId)} != footer_end - footer_size) return std::nullopt;
  return summary;
}

}  // namespace

fs::path TokenCache::folder_of(const Config::Data& data) {
  return data.cache_dir.value_or(user_cache_folder() / "endprompt");
}

TokenCache TokenCache::open(const Config::Data& data, const Tokenizer& tokenizer,
                            int64_t vocab_size) {
  const std::vector<CorpusFile> files = find_corpus_files(data.files);
  const std::string stamp = stamp_of(files);
  const fs::path folder = folder_of(data);
  const fs::path path = folder / (cache_name(data, tokenizer, vocab_size) + ".tokens");
  make_folder(folder);

  const LockFile lock = LockFile::wait_for(fs::path(path).replace_extension("lock"));
  if (const auto summary = current_summary(path, stamp)) {
    return {MappedFile(File::open(path)), *summary};
  }

  StagedFile staged(path);
  StreamWriter writer(staged.file(), tokenizer, data.min_document_tokens);
  read_documents(files, tokenizer, {data.text_field, vocab_size},
                 [&](const Passage& passage) { writer.add(passage); });
  const Summary summary = writer.finish();
  if (summary.tokens == 0) {
    throw InputError(
        "data.files: the corpus at \"{}\" is empty ({} documents without text, {} under "
        "data.min_document_tokens)",
        fmt::join(data.files, "\", \""), summary.empty_documents, summary.short_documents);
  }
  Json footer = summary;
  footer["stamp"] = stamp;
  const std::string text = footer.dump();
  const int64_t footer_size = std::ssize(text);
  staged.file().write(text);
  staged.file().write(std::as_bytes(std::span(&footer_size, 1)));
  staged.publish();
  return {MappedFile(staged.file()), summary};
}

Tokens TokenCache::read(Range range) const {
  const auto* stream = reinterpret_cast<const TokenId*>(file_.bytes().data());
  Tokens tokens(stream + range.begin, stream + range.end);
  file_.release_pages();
  return tokens;
}

}  // namespace endprompt
