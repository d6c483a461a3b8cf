#include "endprompt/base/file.h"

#include <cerrno>
#include <cstring>
#include <format>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <glob.h>
#include <pwd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "endprompt/base/error.h"
#include "endprompt/base/process.h"
#include "endprompt/base/text.h"

namespace endprompt {
namespace {

[[noreturn]] void fail(const fs::path& path, std::string_view action) {
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(),
                          std::format("{}: cannot {}", path.string(), action));
}

int open_descriptor(const fs::path& path, int flags) {
  const int descriptor = ::open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (descriptor >= 0) return descriptor;
  if (errno == ENOSPC || errno == EDQUOT) fail(path, "create");
  throw InputError("{}: {}", path.string(), std::strerror(errno));
}

/// The hidden sibling in which `path` is prepared.
fs::path beside(const fs::path& path, std::string_view suffix) {
  return path.parent_path() / std::format(".{}.{}", path.filename().string(), suffix);
}

void rename_durably(const fs::path& from, const fs::path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) fail(to, "move into place");
  File::open(fs::absolute(to).parent_path()).sync();
}

fs::path vacant_folder(const fs::path& path) {
  if (fs::exists(path) && !(fs::is_directory(path) && fs::is_empty(path))) {
    throw InputError("{}: already exists; choose a new or empty folder", path.string());
  }
  fs::path resolved = fs::weakly_canonical(fs::absolute(path));
  if (!resolved.has_filename()) resolved = resolved.parent_path();
  make_folder(resolved.parent_path());
  return resolved;
}

}  // namespace

File File::open(const fs::path& path) { return {path, open_descriptor(path, O_RDONLY)}; }

File File::create(const fs::path& path) {
  return {path, open_descriptor(path, O_RDWR | O_CREAT | O_TRUNC)};
}

File File::append(const fs::path& path) {
  return {path, open_descriptor(path, O_RDWR | O_CREAT | O_APPEND)};
}

File::File(File&& other) noexcept
    : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

int64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) fail(path_, "read the size");
  return status.st_size;
}

void File::read_at(int64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = ::pread(descriptor_, out.data(), out.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw InputError("{}: {}", path_.string(), std::strerror(errno));
    if (count == 0) throw InputError("{}: cut off at byte {}", path_.string(), offset);
    out = out.subspan(count);
    offset += count;
  }
}

void File::write(std::span<const std::byte> bytes) {
  constexpr size_t kBulk = size_t{1} << 18;
  const bool bulk = bytes.size() >= kBulk;
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail(path_, "write");
    bytes = bytes.subspan(count);
  }
  // The disk works while the next piece is made. Only a hint: `sync` reports what fails.
  if (bulk) ::sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE);
}

void File::sync() {
  if (::fsync(descriptor_) != 0) fail(path_, "write");
}

std::optional<LockFile> LockFile::acquire(const fs::path& path, int command) {
  while (true) {
    File file = File::append(path);
    // GPFS keeps flock within one node. A lock on the open file description reaches them all.
    struct flock whole{.l_type = F_WRLCK};
    if (::fcntl(file.descriptor_, command, &whole) != 0) {
      if (errno == EAGAIN || errno == EACCES) return std::nullopt;
      if (errno != EINTR) fail(path, "lock");
      continue;
    }
    // A holder removes the file as it leaves, and a lock on a removed file excludes nobody.
    struct stat locked{};
    struct stat named{};
    if (::fstat(file.descriptor_, &locked) == 0 && ::stat(path.c_str(), &named) == 0 &&
        locked.st_ino == named.st_ino) {
      return LockFile(std::move(file));
    }
  }
}

LockFile LockFile::wait_for(const fs::path& path) { return acquire(path, F_OFD_SETLKW).value(); }

LockFile LockFile::take(const fs::path& path, const fs::path& guarded) {
  if (auto lock = acquire(path, F_OFD_SETLK)) return std::move(*lock);
  throw InputError("{}: another job is using it", guarded.string());
}

LockFile::~LockFile() {
  if (file_.descriptor_ >= 0) ::unlink(file_.path().c_str());
}

MappedFile::MappedFile(const File& file) {
  const auto size = static_cast<size_t>(file.size());
  if (size == 0) return;
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, file.descriptor_, 0);
  if (address == MAP_FAILED) fail(file.path(), "map");
  bytes_ = {static_cast<std::byte*>(address), size};
}

MappedFile::MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

void MappedFile::release_pages() const { ::madvise(bytes_.data(), bytes_.size(), MADV_DONTNEED); }

std::string extension_of(const fs::path& path) { return lower_case(path.extension()); }

std::vector<fs::path> glob_paths(const fs::path& pattern) {
  glob_t found{};
  ::glob(pattern.c_str(), 0, nullptr, &found);
  std::vector<fs::path> paths(std::from_range, std::span(found.gl_pathv, found.gl_pathc));
  ::globfree(&found);
  return paths;
}

std::string expand_home(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const size_t slash = std::min(path.find('/'), path.size());
  const std::string user = path.substr(1, slash - 1);
  if (const auto home = environment("HOME"); home && user.empty())
    return *home + path.substr(slash);
  const passwd* account = user.empty() ? ::getpwuid(::getuid()) : ::getpwnam(user.c_str());
  return account == nullptr ? path : account->pw_dir + path.substr(slash);
}

fs::path nearest_existing(const fs::path& path) {
  fs::path existing = fs::absolute(path);
  while (!fs::exists(existing)) existing = existing.parent_path();
  return existing;
}

std::string read_file(const fs::path& path) {
  if (fs::is_directory(path)) throw InputError("{}: is a folder, not a file", path.string());
  const File file = File::open(path);
  std::string contents(file.size(), '\0');
  file.read_at(0, std::as_writable_bytes(std::span(contents)));
  return contents;
}

void write_file(const fs::path& path, std::string_view contents) {
  StagedFile staged(path);
  staged.file().write(contents);
  staged.publish();
}

void make_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) throw InputError("{}: cannot create the folder: {}", path.string(), error.message());
}

StagedFile::StagedFile(const fs::path& destination)
    : destination_(destination), file_(File::create(beside(destination, "partial"))) {}

StagedFile::~StagedFile() { ::unlink(file_.path().c_str()); }

void StagedFile::publish() {
  file_.sync();
  rename_durably(file_.path(), destination_);
}

StagedFolder::StagedFolder(const fs::path& destination)
    : destination_(vacant_folder(destination)),
      staging_(beside(destination_, "partial")),
      lock_(LockFile::take(beside(destination_, "lock"), destination)) {
  fs::remove_all(staging_);  // With the lock ours, only a killed writer can have left this.
  make_folder(staging_);
}

StagedFolder::~StagedFolder() {
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
}

void StagedFolder::publish() {
  for (const auto& entry : fs::recursive_directory_iterator(staging_)) File::open(entry).sync();
  File::open(staging_).sync();
  rename_durably(staging_, destination_);
}

}  // namespace endprompt
