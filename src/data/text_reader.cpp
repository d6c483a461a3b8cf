#include "data/text_reader.h"

#include <algorithm>
#include <array>
#include <utility>

#include "endprompt/base/error.h"
#include "endprompt/base/text.h"

namespace endprompt {

TextReader::TextReader(const CorpusFile& file, std::span<const std::string> fields) try
    : name_(file.path), bytes_(open_byte_stream(file, fields)) {
} catch (const std::exception& error) {
  throw InputError("{}: {}", file.path.string(), first_line_of(error));
}

bool TextReader::read(std::string& text, size_t count) try {
  const size_t before = text.size();
  std::array<char, size_t{1} << 16>
      block;  // NOLINT(*-member-init): it is filled before it is read.
  for (size_t size = 0; text.size() - before < count && (size = bytes_->read(block)) > 0;) {
    const size_t start = text.size();
    append(text, {block.data(), size});
    line_ += std::ranges::count(std::string_view(text).substr(start), '\n');
  }
  return text.size() > before;
} catch (const std::exception& error) {
  throw InputError("{}:{}: {}", name_, line_, first_line_of(error));
}

void TextReader::append(std::string& text, std::string_view block) {
  if (std::exchange(at_start_, false) && block.starts_with(kByteOrderMark)) {
    block.remove_prefix(kByteOrderMark.size());
  }
  if (std::exchange(after_return_, block.ends_with('\r')) && block.starts_with('\n'))
    block.remove_prefix(1);
  for (size_t at = 0; (at = block.find('\r')) != std::string_view::npos;) {
    text += block.substr(0, at);
    text += '\n';
    block.remove_prefix(at + (block.substr(at).starts_with("\r\n") ? 2 : 1));
  }
  text += block;
}

}  // namespace endprompt
