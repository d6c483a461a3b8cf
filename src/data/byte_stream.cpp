#include "data/byte_stream.h"

#include <cstring>
#include <fstream>
#include <utility>

#include "data/decompression.h"
#include "endprompt/base/file.h"
#include "endprompt/base/process.h"
#include "endprompt/base/text.h"

namespace endprompt {
namespace {

class Plain : public ByteStream {
 public:
  explicit Plain(const std::filesystem::path& path) : stream_(path, std::ios::binary) {
    if (!stream_) throw std::runtime_error(std::strerror(errno));
  }

  size_t read(std::span<char> out) override {
    if (stream_.read(out.data(), std::ssize(out)).bad())
      throw std::runtime_error(std::strerror(errno));
    return stream_.gcount();
  }

 private:
  std::ifstream stream_;
};

/// Drops a byte-order mark, and ends every line with LF.
class UnixText : public ByteStream {
 public:
  explicit UnixText(std::unique_ptr<ByteStream> bytes) : bytes_(std::move(bytes)) {}

  size_t read(std::span<char> out) override {
    size_t kept = 0;
    for (size_t size = 0; kept == 0 && (size = bytes_->read(out)) > 0;) {
      std::string_view block(out.data(), size);
      if (std::exchange(at_start_, false) && block.starts_with(kByteOrderMark))
        block.remove_prefix(kByteOrderMark.size());
      if (std::exchange(after_return_, block.ends_with('\r')) && block.starts_with('\n'))
        block.remove_prefix(1);
      while (!block.empty()) {
        const size_t line = std::min(block.find('\r'), block.size());
        std::memmove(out.data() + kept, block.data(), line);
        kept += line;
        block.remove_prefix(line);
        if (block.empty()) break;
        block.remove_prefix(block.starts_with("\r\n") ? 2 : 1);
        out[kept++] = '\n';
      }
    }
    return kept;
  }

 private:
  std::unique_ptr<ByteStream> bytes_;
  bool at_start_ = true;
  bool after_return_ = false;
};

void refuse_a_pointer(const fs::path& path) {
  constexpr uintmax_t kLargestPointer = 1024;
  if (std::error_code irregular; fs::file_size(path, irregular) > kLargestPointer) return;
  const std::string text = read_file(path);
  if (text.substr(0, 30).contains("version https://git-lfs") && text.contains("oid sha256:"))
    throw std::runtime_error("is a Git LFS pointer, not the data; run `git lfs pull`");
  if (text.starts_with("/annex/objects/"))
    throw std::runtime_error("is a git-annex pointer, not the data; run `git annex get`");
}

auto table_reader() try {
  return reinterpret_cast<decltype(&endprompt_open_table)>(
      load_function("libendprompt_tables.so", "endprompt_open_table"));
} catch (const std::runtime_error& error) {
  throw std::runtime_error(std::string("Parquet, Arrow and CSV need pyarrow: ") + error.what());
}

}  // namespace

std::unique_ptr<ByteStream> open_byte_stream(const CorpusFile& file,
                                             std::span<const std::string> fields) {
  using enum DataFormat;
  refuse_a_pointer(file.path);
  if (file.format == kParquet || file.format == kArrow)
    return std::unique_ptr<ByteStream>(table_reader()(file, fields, nullptr));
  auto text =
      std::make_unique<UnixText>(decompress(std::make_unique<Plain>(file.path), file.compression));
  if (file.format != kCsv && file.format != kTsv) return text;
  return std::unique_ptr<ByteStream>(table_reader()(file, fields, text.release()));
}

}  // namespace endprompt
