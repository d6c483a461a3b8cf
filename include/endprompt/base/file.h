#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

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

 private:
  friend class LockFile;
  friend class MappedFile;
  File(fs::path path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

  fs::path path_;
  int descriptor_;
};

/// An exclusive lock among processes. The kernel drops it when its holder ends, however it ends,
/// so a file that a killed job left behind locks nothing.
class LockFile {
 public:
  static LockFile wait_for(const fs::path& path);
  /// Refuses, naming `guarded`, if another process holds the lock.
  static LockFile take(const fs::path& path, const fs::path& guarded);

  LockFile(LockFile&&) noexcept = default;
  LockFile& operator=(LockFile&&) = delete;
  ~LockFile();

 private:
  explicit LockFile(File file) : file_(std::move(file)) {}
  static std::optional<LockFile> acquire(const fs::path& path, int command);

  File file_;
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

/// The extension in lower case, with its dot.
std::string extension_of(const fs::path& path);

/// What a shell pattern matches, in sorted order.
std::vector<fs::path> glob_paths(const fs::path& pattern);

/// With a leading `~` or `~user` replaced as a shell would.
std::string expand_home(const std::string& path);

/// `path` made absolute, or else the nearest of its parents that exists.
fs::path nearest_existing(const fs::path& path);

std::string read_file(const fs::path& path);

/// Replaces the file atomically: a reader, or a crash, sees the old contents or the new.
void write_file(const fs::path& path, std::string_view contents);

/// Creates a folder and its parents, or says why it cannot be done.
void make_folder(const fs::path& path);

/// A file that is written beside its destination and replaces it whole or not at all.
class StagedFile {
 public:
  explicit StagedFile(const fs::path& destination);
  /// Removes what was written, unless it was published.
  ~StagedFile();

  File& file() { return file_; }
  void publish();

 private:
  fs::path destination_;
  File file_;
};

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
  LockFile lock_;
};

}  // namespace endprompt
