#include "data/byte_stream.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <stdexcept>
#include <vector>

#include <dlfcn.h>
#include <zlib.h>
#include <zstd.h>

namespace endprompt {
namespace {

constexpr size_t kBufferBytes = size_t{1} << 17;
constexpr const char* kCutOff = "the archive is cut off";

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

class Gzip : public ByteStream {
 public:
  explicit Gzip(const std::filesystem::path& path) : file_(gzopen(path.c_str(), "rbe"), gzclose) {
    if (!file_) throw std::runtime_error(std::strerror(errno));
    gzbuffer(file_.get(), kBufferBytes);
  }

  size_t read(std::span<char> out) override {
    const size_t count = gzfread(out.data(), 1, out.size(), file_.get());
    int error = Z_OK;
    gzerror(file_.get(), &error);
    if (count > 0 || error == Z_OK) return count;
    throw std::runtime_error(error == Z_BUF_ERROR ? kCutOff
                             : error == Z_ERRNO   ? std::strerror(errno)
                                                  : "the archive is damaged");
  }

 private:
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

class Zstd : public ByteStream {
 public:
  explicit Zstd(const std::filesystem::path& path) : file_(path) {
    // Corpora are often packed with --long, whose windows are refused by default.
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, 31);
  }

  size_t read(std::span<char> out) override {
    ZSTD_outBuffer output{out.data(), out.size(), 0};
    while (output.pos == 0) {
      if (input_.pos == input_.size) input_ = {buffer_.data(), file_.read(buffer_), 0};
      if (input_.size == 0 && !within_frame_) break;
      const size_t status = ZSTD_decompressStream(context_.get(), &output, &input_);
      if (ZSTD_isError(status) != 0) {
        throw std::runtime_error(std::string("the archive is damaged: ") +
                                 ZSTD_getErrorName(status));
      }
      within_frame_ = status != 0;
      if (input_.size == 0 && output.pos == 0 && within_frame_) throw std::runtime_error(kCutOff);
    }
    return output.pos;
  }

 private:
  Plain file_;
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::vector<char> buffer_ = std::vector<char>(kBufferBytes);
  ZSTD_inBuffer input_{};
  bool within_frame_ = false;
};

ByteStream* open_parquet(const std::filesystem::path& path, std::span<const std::string> fields) {
  void* module = ::dlopen("libendprompt_parquet.so", RTLD_NOW);
  if (module == nullptr)
    throw std::runtime_error(std::string("Parquet needs pyarrow: ") + ::dlerror());
  return reinterpret_cast<decltype(&endprompt_open_parquet)>(
      ::dlsym(module, "endprompt_open_parquet"))(path.c_str(), fields);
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
