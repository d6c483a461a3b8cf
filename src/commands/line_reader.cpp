#include "commands/line_reader.h"

#include <array>
#include <cstring>

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "endprompt/base/error.h"
#include "endprompt/base/text.h"

namespace endprompt {

LineReader::LineReader(const std::string& path)
    : name_(path == "-" ? "stdin" : path),
      descriptor_(path == "-" ? ::dup(STDIN_FILENO) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) throw InputError("{}: {}", name_, std::strerror(errno));
}

LineReader::~LineReader() { ::close(descriptor_); }

bool LineReader::is_a_file() const {
  struct stat status{};
  return ::fstat(descriptor_, &status) == 0 && (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));
}

std::string LineReader::origin() const { return std::format("{}:{}", name_, lines_); }

std::optional<std::string> LineReader::next(bool wait) {
  size_t end = unread_.find('\n');
  while (end == std::string::npos && !ended_) {
    pollfd input{descriptor_, POLLIN};
    if (::poll(&input, 1, wait ? -1 : 0) == 0) return std::nullopt;
    std::array<char, size_t{1} << 16> block{};
    const ssize_t count = ::read(descriptor_, block.data(), block.size());
    if (count < 0) throw InputError("{}: {}", name_, std::strerror(errno));
    ended_ = count == 0;
    unread_.append(block.data(), count);
    end = unread_.find('\n', unread_.size() - count);
  }
  if (unread_.empty()) return std::nullopt;
  std::string line = unread_.substr(0, end);
  unread_.erase(0, line.size() + 1);
  require_utf8(line, name_, ++lines_);
  return line;
}

}  // namespace endprompt
