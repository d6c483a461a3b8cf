#include "endprompt/hf/chat_template.h"

#include "hf/python_sources.h"

namespace endprompt::hf {

ChatTemplate::ChatTemplate(std::filesystem::path folder, std::string date)
    : folder_(std::move(folder)), date_(std::move(date)), python_(python::kChat) {}

std::vector<int32_t> ChatTemplate::ask(const std::string& question, const std::string& origin) {
  return prompt({Json{{"prompt", question}}.dump(), origin});
}

Json ChatTemplate::call(const char* function, std::span<const ChatRow> rows, Json arguments) {
  if (rows.empty()) return Json::array();
  arguments.update({{"folder", folder_}, {"date", date_}});
  for (const ChatRow& row : rows) arguments["rows"].push_back(row.json);
  Json results = python_.call(function, arguments,
                              folder_.string() + ": transformers cannot apply the chat template");
  if (results.back().contains("refused"))
    throw InputError("{}: {}", rows[results.size() - 1].origin,
                     results.back()["refused"].get<std::string>());
  return results;
}

std::vector<Stretches> ChatTemplate::lay_out(std::span<const ChatRow> rows) {
  return call("stretches", rows, Json::object());
}

std::vector<Chat> ChatTemplate::render(std::span<const ChatRow> rows, bool prompt) {
  std::vector<Chat> chats;
  for (const Json& result : call("encode", rows, {{"prompt", prompt}})) {
    Chat& chat = chats.emplace_back(result["ids"].get<std::vector<int32_t>>());
    for (const Json& answer : result["answers"]) chat.answers.push_back({answer[0], answer[1]});
  }
  return chats;
}

}  // namespace endprompt::hf
