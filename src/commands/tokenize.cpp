
#include "endprompt/commands/commands.h"
#include "endprompt/data/documents.h"
#include "endprompt/store/stored_model.h"

namespace endprompt {

void tokenize(const std::string& model, const fs::path& input, std::ostream& out) {
  CorpusFile rows(input);
  if (!rows.format) rows.format = DataFormat::kJson;
  std::string line;
  read_documents(std::span(&rows, 1), load_tokenizer(model), {}, [&](const Passage& row) {
    line = R"({"input_ids":[)";
    for (const TokenId& token : row.tokens) {
      if (&token != row.tokens.data()) line += ',';
      line += std::to_string(token);
    }
    out << (line += "]}\n");
  });
}

}  // namespace endprompt
