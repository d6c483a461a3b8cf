#include "endprompt/commands/commands.h"

namespace endprompt {

std::string_view starter_config() {
  return R"(# Run it with `endprompt train --config FILE`; add --dry-run to see the cost first.
# `endprompt keys` lists every key.
model: HuggingFaceTB/SmolLM2-135M-Instruct  # A folder, a hub id or an earlier run.
output: runs/extended                       # The same command resumes there.

data:
  files:
    - corpus/        # Long text: files, folders, globs or hf://datasets/OWNER/NAME/GLOB.
    # - chats.jsonl  # For a chat model, so that it keeps its manners.

context:
  target_length: 4x  # A multiple of the model's window, or a length such as 32k.

train:
  recipe: recommended  # Picks the method, the budget and the rate for this model.
  # steps: 200         # What you set yourself comes first.
)";
}

}  // namespace endprompt
