#include "data/decompression.h"

#include <stdexcept>
#include <vector>

#include <bzlib.h>
#include <lzma.h>
#include <zstd.h>

#define ZLIB_CONST
#include <zlib.h>

namespace endprompt {
namespace {

using Bytes = std::unique_ptr<ByteStream>;

/// One or more members, the last of them whole.
class Archive : public ByteStream {
 public:
  explicit Archive(Bytes file) : file_(std::move(file)) {}

  size_t read(std::span<char> out) final {
    while (true) {
      if (input_.empty()) input_ = {buffer_.data(), file_->read(buffer_)};
      const bool exhausted = input_.empty();
      if (exhausted && between_members_) return 0;
      const Step step = unpack(input_, out);
      input_.remove_prefix(step.taken);
      between_members_ = step.ends_member;
      if (step.given > 0) return step.given;
      if (exhausted && !between_members_) throw std::runtime_error("the archive is cut off");
    }
  }

 protected:
  struct Step {
    size_t taken;
    size_t given;
    bool ends_member;
  };
  virtual Step unpack(std::string_view input, std::span<char> out) = 0;

  [[noreturn]] static void refuse(const char* cause) {
    throw std::runtime_error(std::string("the archive is damaged: ") + cause);
  }

 private:
  Bytes file_;
  std::vector<char> buffer_ = std::vector<char>(size_t{1} << 17);
  std::string_view input_;
  bool between_members_ = false;
};

/// zlib's own gzread would take a damaged member for trailing garbage, and drop the rest in
/// silence.
class Gzip : public Archive {
 public:
  explicit Gzip(Bytes file) : Archive(std::move(file)) {
    if (inflateInit2(&stream_, MAX_WBITS + /*a gzip header*/ 16) != Z_OK) throw std::bad_alloc();
  }
  ~Gzip() override { inflateEnd(&stream_); }

 private:
  Step unpack(std::string_view input, std::span<char> out) override {
    stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream_.avail_in = input.size();
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = out.size();
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status < 0 && status != Z_BUF_ERROR)
      refuse(stream_.msg != nullptr ? stream_.msg : zError(status));
    if (status == Z_STREAM_END) inflateReset(&stream_);
    return {input.size() - stream_.avail_in, out.size() - stream_.avail_out,
            status == Z_STREAM_END};
  }

  z_stream stream_{};
};

class Zstd : public Archive {
 public:
  explicit Zstd(Bytes file) : Archive(std::move(file)) {
    // Corpora are often packed with --long, whose windows are refused by default.
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, 31);
  }

 private:
  Step unpack(std::string_view input, std::span<char> out) override {
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{out.data(), out.size(), 0};
    const size_t status = ZSTD_decompressStream(context_.get(), &to, &from);
    if (ZSTD_isError(status) != 0) refuse(ZSTD_getErrorName(status));
    return {from.pos, to.pos, status == 0};
  }

  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

class Xz : public Archive {
 public:
  explicit Xz(Bytes file) : Archive(std::move(file)) { begin_member(); }
  ~Xz() override { lzma_end(&stream_); }

 private:
  void begin_member() {
    constexpr uint64_t kMostMemory = uint64_t{2} << 30;
    if (lzma_stream_decoder(&stream_, kMostMemory, 0) != LZMA_OK) throw std::bad_alloc();
  }

  Step unpack(std::string_view input, std::span<char> out) override {
    stream_.next_in = reinterpret_cast<const uint8_t*>(input.data());
    stream_.avail_in = input.size();
    stream_.next_out = reinterpret_cast<uint8_t*>(out.data());
    stream_.avail_out = out.size();
    const lzma_ret status = lzma_code(&stream_, LZMA_RUN);
    if (status != LZMA_OK && status != LZMA_STREAM_END && status != LZMA_BUF_ERROR)
      refuse("not valid xz");
    const Step step{input.size() - stream_.avail_in, out.size() - stream_.avail_out,
                    status == LZMA_STREAM_END};
    if (step.ends_member) begin_member();
    return step;
  }

  lzma_stream stream_{};
};

class Bzip2 : public Archive {
 public:
  explicit Bzip2(Bytes file) : Archive(std::move(file)) { begin_member(); }
  ~Bzip2() override { BZ2_bzDecompressEnd(&stream_); }

 private:
  void begin_member() {
    BZ2_bzDecompressEnd(&stream_);
    if (BZ2_bzDecompressInit(&stream_, /*verbosity=*/0, /*small=*/0) != BZ_OK)
      throw std::bad_alloc();
  }

  Step unpack(std::string_view input, std::span<char> out) override {
    stream_.next_in = const_cast<char*>(input.data());
    stream_.avail_in = input.size();
    stream_.next_out = out.data();
    stream_.avail_out = out.size();
    const int status = BZ2_bzDecompress(&stream_);
    if (status < 0) refuse("not valid bzip2");
    const Step step{input.size() - stream_.avail_in, out.size() - stream_.avail_out,
                    status == BZ_STREAM_END};
    if (step.ends_member) begin_member();
    return step;
  }

  bz_stream stream_{};
};

}  // namespace

Bytes decompress(Bytes file, Compression compression) {
  switch (compression) {
    case Compression::kGzip:
      return std::make_unique<Gzip>(std::move(file));
    case Compression::kZstd:
      return std::make_unique<Zstd>(std::move(file));
    case Compression::kXz:
      return std::make_unique<Xz>(std::move(file));
    case Compression::kBzip2:
      return std::make_unique<Bzip2>(std::move(file));
    case Compression::kNone:
      break;
  }
  return file;
}

}  // namespace endprompt
