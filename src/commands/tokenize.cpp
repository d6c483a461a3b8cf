#include <fmt/format.h>

#include "endprompt/commands/commands.h"
#include "endprompt/data/documents.h"
#include "endprompt/train/stored_model.h"

namespace endprompt {

void tokenize(const std::string& model, const fs::path& input, std::ostream& out) {
  CorpusFile rows(input);
  rows.holds_rows = true;
  fmt::memory_buffer line;
  read_documents(std::span(&rows, 1), load_tokenizer(model), {}, [&](const Passage& row) {
    line.clear();
    line.append(std::string_view("{\"input_ids\":["));
    for (const TokenId& token : row.tokens) {
      if (&token != row.tokens.data()) line.push_back(',');
      line.append(std::string_view(fmt::format_int(token).c_str()));
    }
    line.append(std::string_view("]}\n"));
    out.write(line.data(), std::ssize(line));
  });
}

}  // namespace endprompt
