#include "endprompt/hf/chat_template.h"

#include "hf/python_sources.h"

namespace endprompt::hf {

ChatTemplate::ChatTemplate(std::filesystem::path folder, std::string date)
    : folder_(std::move(folder)), date_(std::move(date)), python_(python::kChat) {}

std::vector<int32_t> ChatTemplate::ask(const std::string& question, const std::string& origin) {
  return prompt({Json{{"prompt", question}}.dump(), origin});
}

std::vector<Chat> ChatTemplate::render(std::span<const ChatRow> rows, bool prompt) {
  if (rows.empty()) return {};
  Json arguments = {{"folder", folder_}, {"date", date_}, {"prompt", prompt}};
  for (const ChatRow& row : rows) arguments["rows"].push_back(row.json);
  const Json results = python_.call(
      "encode", arguments, folder_.string() + ": transformers cannot apply the chat template");
  if (results.back().contains("refused"))
    throw InputError("{}: {}", rows[results.size() - 1].origin,
                     results.back()["refused"].get<std::string>());
  std::vector<Chat> chats;
  for (const Json& result : results) {
    Chat& chat = chats.emplace_back(result["ids"].get<std::vector<int32_t>>());
    for (const Json& answer : result["answers"]) chat.answers.push_back({answer[0], answer[1]});
  }
  return chats;
}

}  // namespace endprompt::hf
