#include "data/text_reader.h"

#include <algorithm>
#include <array>
#include <utility>

#include "endprompt/base/error.h"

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
    text.append(block.data(), size);
    line_ += std::count(block.data(), block.data() + size, '\n');
  }
  return text.size() > before;
} catch (const std::exception& error) {
  throw InputError("{}:{}: {}", name_, line_, first_line_of(error));
}

}  // namespace endprompt
