#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace endprompt {

/// Incremental XXH3-64, for telling contents apart and finding damage. It is not cryptographic.
class Hasher {
 public:
  Hasher();

  Hasher& add(std::span<const std::byte> bytes);
  Hasher& add(std::string_view text) { return add(std::as_bytes(std::span(text))); }
  /// Adds a file's contents, up to `most` bytes, in constant memory.
  Hasher& add_file(const std::filesystem::path& path, int64_t most = INT64_MAX);

  /// Sixteen hex digits, as `xxhsum -H3` prints them.
  std::string digest() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

}  // namespace endprompt
