#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace endprompt {

namespace fs = std::filesystem;

/// An open file. Failing to open or read is an InputError; failing to write is a system_error.
class File {
 public:
  static File open(const fs::path& path);
  /// Creates or empties the file.
  static File create(const fs::path& path);
  /// Creates the file or keeps it, and writes at its end.
  static File append(const fs::path& path);

  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  const fs::path& path() const { return path_; }
  int64_t size() const;

  /// Fills `out` from `offset`. Safe to call from several threads.
  void read_at(int64_t offset, std::span<std::byte> out) const;
  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Returns once the contents are on disk.
  void sync();

  /// Advisory exclusive locks. The kernel drops them when the process ends, however it ends.
  void lock();
  [[nodiscard]] bool try_lock();

 private:
  friend class MappedFile;
  File(fs::path path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

  fs::path path_;
  int descriptor_;
};

/// A whole file, mapped read-only.
class MappedFile {
 public:
  explicit MappedFile(const File& file);
  MappedFile(MappedFile&& other) noexcept;
  MappedFile& operator=(MappedFile&&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }
  /// Takes the pages read so far out of this process's resident memory. They stay readable.
  void release_pages() const;

 private:
  std::span<std::byte> bytes_;
};

std::string read_file(const fs::path& path);

/// Replaces the file atomically: a reader, or a crash, sees the old contents or the new.
void write_file(const fs::path& path, std::string_view contents);

/// Creates a folder and its parents, or says why it cannot be done.
void make_folder(const fs::path& path);

/// A folder that is filled beside its destination and appears there whole or not at all.
class StagedFolder {
 public:
  /// `destination` must be absent or an empty folder.
  explicit StagedFolder(const fs::path& destination);
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;
  /// Removes what was staged, unless it was published.
  ~StagedFolder();

  const fs::path& path() const { return staging_; }
  /// Flushes every staged file to disk, then renames the folder into place.
  void publish();

 private:
  fs::path destination_;
  fs::path staging_;
  File lock_;
};

}  // namespace endprompt
