#include "commands/model_card.h"

#include <algorithm>
#include <cstring>
#include <format>

namespace endprompt {
namespace {

constexpr std::string_view kCard = R"(---
library_name: transformers
{}tags:
- endprompt
- long-context
---

# A {}-token extension

{} The base model's licence applies.
Measure how much of the window works for your task before you rely on it.

{}## Recipe

{}
## Serve

vLLM can take the window to be longer than it is, so always give it the length:

    {}
)";

std::string last_name(const fs::path& path) {
  return (path / "").lexically_normal().parent_path().filename().string();
}

}  // namespace

std::string ModelCard::text(const fs::path& destination) const {
  // An indented block, with each value as JSON, so that nothing a user wrote is read as Markdown.
  const auto row = [](std::string_view name, const Json& value) {
    return std::format("    {:<27} {}\n", name, value.dump());
  };
  const bool from_hub = !revision.empty();
  std::string recipe = row("base model", from_hub ? base + '@' + revision : last_name(base));
  for (const auto& [name, value] : settings) recipe += row(name, value);
  return std::format(
      kCard, from_hub ? "base_model: " + base + '\n' : "", window, summary,
      measured ? "## Measured\n\nBy `endprompt eval`, on the base and on this model.\n\n" +
                     measured->to_markdown() + '\n'
               : "",
      recipe, serve_command(repository.empty() ? last_name(destination) : repository, window));
}

std::string shell_word(const std::string& word) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::strchr("_-./", c) != nullptr;
  };
  if (std::ranges::all_of(word, plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

std::string serve_command(const fs::path& folder, int64_t window) {
  return std::format("vllm serve {} --max-model-len {}", shell_word(folder), window);
}

}  // namespace endprompt
