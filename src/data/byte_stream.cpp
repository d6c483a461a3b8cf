#include "data/byte_stream.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <stdexcept>
#include <vector>

#include "endprompt/base/process.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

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

/// One or more members, the last of them whole.
class Archive : public ByteStream {
 public:
  explicit Archive(const std::filesystem::path& path) : file_(path) {}

  size_t read(std::span<char> out) final {
    while (true) {
      if (input_.empty()) input_ = {buffer_.data(), file_.read(buffer_)};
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
  Plain file_;
  std::vector<char> buffer_ = std::vector<char>(size_t{1} << 17);
  std::string_view input_;
  bool between_members_ = false;
};

/// zlib's own gzread would take a damaged member for trailing garbage, and drop the rest in
/// silence.
class Gzip : public Archive {
 public:
  explicit Gzip(const std::filesystem::path& path) : Archive(path) {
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
  explicit Zstd(const std::filesystem::path& path) : Archive(path) {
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

ByteStream* open_parquet(const std::filesystem::path& path, std::span<const std::string> fields) {
  void* open = nullptr;
  try {
    open = load_function("libendprompt_parquet.so", "endprompt_open_parquet");
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(std::string("Parquet needs pyarrow: ") + error.what());
  }
  return reinterpret_cast<decltype(&endprompt_open_parquet)>(open)(path.c_str(), fields);
}

}  // namespace

std::unique_ptr<ByteStream> open_byte_stream(const CorpusFile& file,
                                             std::span<const std::string> fields) {
  switch (file.container) {
    case Container::kGzip:
      return std::make_unique<Gzip>(file.path);
    case Container::kZstd:
      return std::make_unique<Zstd>(file.path);
    case Container::kParquet:
      return std::unique_ptr<ByteStream>(open_parquet(file.path, fields));
    case Container::kPlain:
      break;
  }
  return std::make_unique<Plain>(file.path);
}

}  // namespace endprompt
