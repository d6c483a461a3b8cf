// Files are cut into pieces that cores can work on independently.

#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "endprompt/base/json.h"
#include "endprompt/data/corpus_files.h"
#include "endprompt/tokenizer/tokenizer.h"

namespace endprompt {

struct Piece {
  enum class Kind : uint8_t {
    kText,      ///< A stretch of one document.
    kLines,     ///< Whole JSON lines.
    kElements,  ///< Whole elements of a JSON array, each with the comma or bracket after it.
  };

  const CorpusFile* file;
  Kind kind;
  int64_t first_line;
  std::string text;
  bool first;  ///< In its file.
  bool last;
  int64_t first_element = 0;
};

/// Cuts a file, in order. Of a text that is dealt, each stretch that is taken is a whole document.
void cut_file(const CorpusFile& file, const std::string& text_field, const Tokenizer& tokenizer,
              const std::function<void(Piece)>& emit);

/// Cuts a text that is in memory, at places that leave its tokens as they are.
std::vector<std::string> cut_text(std::string_view text, const Tokenizer& tokenizer);

/// Gives each row of a piece that its file's deal takes, unparsed, with its file:line.
void for_each_row(
    const Piece& piece,
    const std::function<void(std::string_view row, const std::string& origin)>& visit);

}  // namespace endprompt
