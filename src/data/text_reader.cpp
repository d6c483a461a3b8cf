#include "data/text_reader.h"

#include <cerrno>
#include <cstring>
#include <utility>

#include "endprompt/base/error.h"
#include "endprompt/base/text.h"

namespace endprompt {

TextReader::TextReader(const std::filesystem::path& path)
    : path_(path), stream_(path, std::ios::binary) {
  if (!stream_) throw InputError("{}: {}", path.string(), std::strerror(errno));
}

bool TextReader::read(std::string& text, size_t count) {
  std::string block(count, '\0');
  stream_.read(block.data(), std::ssize(block));
  if (stream_.bad()) throw InputError("{}: {}", path_.string(), std::strerror(errno));
  block.resize(stream_.gcount());
  if (block.ends_with('\r') && stream_.peek() == '\n') block += static_cast<char>(stream_.get());

  std::string_view rest = block;
  if (std::exchange(at_start_, false) && rest.starts_with(kByteOrderMark)) {
    rest.remove_prefix(kByteOrderMark.size());
  }
  for (size_t at = 0; (at = rest.find('\r')) != std::string_view::npos;) {
    text += rest.substr(0, at);
    rest.remove_prefix(at + 1);
    if (!rest.starts_with('\n')) text += '\n';
  }
  text += rest;
  return !block.empty();
}

}  // namespace endprompt
