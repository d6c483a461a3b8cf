#include "endprompt/base/hash.h"

#include <algorithm>
#include <format>
#include <vector>

#include <xxhash.h>

#include "endprompt/base/file.h"

namespace endprompt {

Hasher::Hasher() : state_(XXH3_createState(), [](XXH3_state_t* state) { XXH3_freeState(state); }) {
  XXH3_64bits_reset(state_.get());
}

Hasher& Hasher::add(std::span<const std::byte> bytes) {
  XXH3_64bits_update(state_.get(), bytes.data(), bytes.size());
  return *this;
}

Hasher& Hasher::add_file(const fs::path& path, int64_t most) {
  const File file = File::open(path);
  std::vector<std::byte> buffer(size_t{1} << 18);
  for (int64_t offset = 0, size = std::min(most, file.size()); offset < size;
       offset += std::ssize(buffer)) {
    const auto piece = std::span(buffer).first(std::min(std::ssize(buffer), size - offset));
    file.read_at(offset, piece);
    add(piece);
  }
  return *this;
}

std::string Hasher::digest() const {
  return std::format("{:016x}", XXH3_64bits_digest(state_.get()));
}

}  // namespace endprompt
