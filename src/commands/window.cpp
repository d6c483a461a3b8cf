#include <ostream>

#include "endprompt/commands/commands.h"
#include "endprompt/store/stored_model.h"

namespace endprompt {

void show_window(const std::string& model, std::ostream& out) {
  // The drivers also ask about types of model that only a server can run.
  const fs::path file = fs::path(model) / "config.json";
  hf::Architecture found;
  if (fs::exists(file) && !find_checkpoint(model)) {
    const auto [window, rope, stated, sliding] = hf::read_positions(read_json(file), file);
    found = {.window = window, .rope = rope, .sliding_windows = sliding};
  } else {
    found = StoredModel(model, hf::Need::kConfig).architecture();
  }
  out << Json{{"window", found.window},
              {"base_window", found.reach()},
              {"rope", describe(found.rope)}}
             .dump()
      << '\n';
}

}  // namespace endprompt
