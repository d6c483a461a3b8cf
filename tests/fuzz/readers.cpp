// A libFuzzer target for scripts/fuzz.sh. $ENDPROMPT_FUZZ names a file in a model's folder, which
// gets each input in turn. Its reader may accept it or throw InputError, and do nothing else.

#include <filesystem>
#include <string_view>
#include <vector>

#include "endprompt/base/error.h"
#include "endprompt/base/process.h"
#include "endprompt/config/config.h"
#include "endprompt/data/documents.h"
#include "endprompt/hf/architecture.h"
#include "endprompt/hf/safetensors.h"

namespace endprompt {
namespace {

void read(const fs::path& file) {
  if (file.extension() == ".safetensors") {
    const hf::SafetensorsReader reader(file);
    for (const auto& [name, entry] : reader.entries()) {
      std::vector<float> values(entry.elements);
      reader.read(entry, 0, values);
    }
  } else if (file.stem() == "tokenizer") {
    const Tokenizer tokenizer(file.parent_path());
    const std::string_view text = "  It's 12345 naïve 文字\r\n<s> e\u0301 aaa\t";
    tokenizer.decode(tokenizer.encode(text.substr(0, tokenizer.last_cut(text))));
    tokenizer.decode(tokenizer.encode_prompt(text));
  } else if (file.stem() == "config") {
    hf::read_architecture(file.parent_path());
  } else if (file.stem() == "train") {
    config_from_json(to_json(load_config(file)), "again");
  } else {
    static const Tokenizer tokenizer(file.parent_path());
    read_documents(std::vector{CorpusFile(file)}, tokenizer, {}, [](const Passage&) {});
  }
}

}  // namespace
}  // namespace endprompt

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, size_t size) try {
  const std::filesystem::path file = endprompt::environment("ENDPROMPT_FUZZ").value();
  endprompt::File::create(file).write(std::span(data, size));
  endprompt::read(file);
  return 0;
} catch (const endprompt::InputError&) {
  return 0;
}
