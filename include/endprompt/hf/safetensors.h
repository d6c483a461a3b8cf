#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "endprompt/base/file.h"
#include "endprompt/base/hash.h"

namespace endprompt::hf {

enum class Dtype : uint8_t { kFp32, kFp16, kBf16 };

constexpr int64_t size_of(Dtype dtype) { return dtype == Dtype::kFp32 ? 4 : 2; }

struct TensorInfo {
  std::string name;
  std::vector<int64_t> shape;

  int64_t elements() const;
};

class SafetensorsReader {
 public:
  struct Entry {
    std::vector<int64_t> shape;
    Dtype dtype;
    int64_t offset;  ///< In bytes, from the start of the file.
    int64_t elements;
  };

  /// Reads the header, and checks it against the size of the file.
  explicit SafetensorsReader(const fs::path& path);

  const fs::path& path() const { return file_.path(); }
  const std::map<std::string, Entry>& entries() const { return entries_; }

  /// Converts the entry's elements from `first` on into `out`.
  void read(const Entry& entry, int64_t first, std::span<float> out) const;

 private:
  File file_;
  std::map<std::string, Entry> entries_;
};

/// Writes tensors of one dtype as their elements arrive.
class SafetensorsWriter {
 public:
  SafetensorsWriter(const fs::path& path, std::span<const TensorInfo> tensors, Dtype dtype);

  /// Rounds and writes the next elements, in the order of `tensors`. Returns false if any of them
  /// is not finite once rounded.
  bool append(std::span<const float> values);

  /// Flushes the file to disk and returns its checksum.
  std::string finish();

 private:
  void write(std::span<const std::byte> bytes);

  File file_;
  Dtype dtype_;
  int64_t remaining_ = 0;
  Hasher hasher_;
};

}  // namespace endprompt::hf
