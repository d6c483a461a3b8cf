#include "endprompt/hf/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>

#include "endprompt/base/json.h"
#include "endprompt/base/math.h"

namespace endprompt::hf {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

/// The format's own limit. A 70B model's header is under a megabyte.
constexpr uint64_t kLargestHeader = 100'000'000;
constexpr std::array<std::string_view, 3> kDtypeNames{"F32", "F16", "BF16"};
/// Elements converted at a time: few enough to stay in a core's cache.
constexpr size_t kConversionStep = size_t{1} << 16;

template <typename Stored>
void read_converting(const File& file, int64_t offset, std::span<float> out) {
  std::vector<Stored> stored(std::min(out.size(), kConversionStep));
  while (!out.empty()) {
    const auto piece = std::span(stored).first(std::min(out.size(), stored.size()));
    file.read_at(offset, std::as_writable_bytes(piece));
    std::ranges::copy(piece, out.begin());
    offset += static_cast<int64_t>(piece.size_bytes());
    out = out.subspan(piece.size());
  }
}

template <typename T>
bool all_finite(std::span<const T> values) {
  // On the bits and with no early exit, so that the loop vectorises.
  using Bits = std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>;
  const auto exponent = std::bit_cast<Bits>(std::numeric_limits<T>::infinity());
  Bits largest = 0;
  for (const T& value : values)
    largest = std::max<Bits>(largest, std::bit_cast<Bits>(value) & exponent);
  return largest != exponent;
}

Json read_header(const File& file, int64_t& data_start) {
  const std::string& name = file.path().native();
  uint64_t size = 0;
  file.read_at(0, std::as_writable_bytes(std::span(&size, 1)));
  if (size > kLargestHeader) {
    throw InputError("{}: not a safetensors file (is it a Git LFS pointer?)", name);
  }
  data_start = static_cast<int64_t>(sizeof size + size);
  if (data_start > file.size()) {
    throw InputError("{}: cut off at byte {}, inside its header", name, file.size());
  }
  std::string text(size, '\0');
  file.read_at(sizeof size, std::as_writable_bytes(std::span(text)));
  return parse_json(text, name + " (header)");
}

}  // namespace

int64_t TensorInfo::elements() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

SafetensorsReader::SafetensorsReader(const fs::path& path) : file_(File::open(path)) {
  int64_t data_start = 0;
  const Json header = read_header(file_, data_start);
  const int64_t data_size = file_.size() - data_start;
  blame(path, [&] {
    for (const auto& [name, tensor] : header.get_ref<const Json::object_t&>()) {
      if (name == "__metadata__") continue;
      const auto* dtype = std::ranges::find(kDtypeNames, tensor.at("dtype").get<std::string>());
      if (dtype == kDtypeNames.end()) {
        throw InputError("{}: {} is {}; only F32, F16 and BF16 can be read", path.string(),
                         excerpt(name), excerpt(tensor["dtype"]));
      }
      const auto [begin, end] = tensor.at("data_offsets").get<std::pair<int64_t, int64_t>>();
      Entry entry{tensor.at("shape"), static_cast<Dtype>(dtype - kDtypeNames.begin()), 0, 0};
      int64_t bytes = size_of(entry.dtype);
      bool valid = 0 <= begin && begin <= end;
      for (const int64_t extent : entry.shape) {
        valid = valid && extent >= 0 && !__builtin_mul_overflow(bytes, extent, &bytes);
      }
      if (!valid || bytes != end - begin) {
        throw InputError("{}: the shape and offsets of {} disagree", path.string(), excerpt(name));
      }
      if (end > data_size) {
        throw InputError("{}: cut off at byte {}; {} needs {} more", path.string(), file_.size(),
                         excerpt(name), end - data_size);
      }
      entry.offset = data_start + begin;
      entry.elements = bytes / size_of(entry.dtype);
      entries_.emplace(name, std::move(entry));
    }
  });
}

void SafetensorsReader::read(const Entry& entry, int64_t first, std::span<float> out) const {
  if (first < 0 || first + std::ssize(out) > entry.elements) {
    throw std::logic_error("read past the end of a tensor");
  }
  const int64_t offset = entry.offset + first * size_of(entry.dtype);
  switch (entry.dtype) {
    case Dtype::kFp32:
      return file_.read_at(offset, std::as_writable_bytes(out));
    case Dtype::kFp16:
      return read_converting<c10::Half>(file_, offset, out);
    case Dtype::kBf16:
      return read_converting<c10::BFloat16>(file_, offset, out);
  }
}

SafetensorsWriter::SafetensorsWriter(const fs::path& path, std::span<const TensorInfo> tensors,
                                     Dtype dtype)
    : file_(File::create(path)), dtype_(dtype) {
  Json header = {{"__metadata__", {{"format", "pt"}}}};
  for (const TensorInfo& tensor : tensors) {
    const int64_t begin = remaining_ * size_of(dtype);
    remaining_ += tensor.elements();
    header[tensor.name] = {{"dtype", kDtypeNames.at(static_cast<size_t>(dtype))},
                           {"shape", tensor.shape},
                           {"data_offsets", {begin, remaining_ * size_of(dtype)}}};
  }
  std::string text = header.dump();
  const int64_t size = round_up(std::ssize(text), 8);  // Readers that map the file need alignment.
  text.resize(size, ' ');
  write(std::as_bytes(std::span(&size, 1)));
  write(std::as_bytes(std::span(text)));
}

bool SafetensorsWriter::append(std::span<const float> values) {
  remaining_ -= std::ssize(values);
  const auto write_all = [&]<typename T>(std::span<const T> stored) {
    write(std::as_bytes(stored));
    return all_finite(stored);
  };
  const auto write_as = [&]<typename T>(T /*type*/) {
    const std::vector<T> rounded(values.begin(), values.end());
    return write_all(std::span(rounded));
  };
  if (dtype_ == Dtype::kFp32) return write_all(values);
  return dtype_ == Dtype::kFp16 ? write_as(c10::Half()) : write_as(c10::BFloat16());
}

std::string SafetensorsWriter::finish() {
  if (remaining_ != 0) throw std::logic_error("a safetensors file does not match its header");
  file_.sync();
  return hasher_.digest();
}

void SafetensorsWriter::write(std::span<const std::byte> bytes) {
  file_.write(bytes);
  hasher_.add(bytes);
}

}  // namespace endprompt::hf
