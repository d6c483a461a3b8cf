#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "endprompt/base/math.h"
#include "endprompt/hf/python.h"

namespace endprompt::hf {

/// A row of JSON that holds a conversation. It stays text, because a template prints a tool's keys
/// in the order in which they were written.
struct ChatRow {
  std::string json;
  std::string origin;  ///< For errors.
};

struct Chat {
  std::vector<int32_t> tokens;
  std::vector<Range> answers;  ///< The assistant's turns, each with its end token.
};

/// A model's chat template, which transformers renders. The spelling of a special token is text in
/// every turn but the assistant's.
class ChatTemplate {
 public:
  /// `date` is for a template that prints one, as 2027-01-31. By default it is today.
  explicit ChatTemplate(std::filesystem::path folder, std::string date = "");

  const std::string& date() const { return date_; }

  std::vector<Chat> encode(std::span<const ChatRow> rows) { return render(rows, /*prompt=*/false); }
  /// The conversation, and then the start of the assistant's next turn.
  std::vector<int32_t> prompt(const ChatRow& row) {
    return render({&row, 1}, /*prompt=*/true).front().tokens;
  }
  /// The same for one turn of the user's.
  std::vector<int32_t> ask(const std::string& question, const std::string& origin);

 private:
  std::vector<Chat> render(std::span<const ChatRow> rows, bool prompt);

  std::filesystem::path folder_;
  std::string date_;
  PythonModule python_;
};

}  // namespace endprompt::hf
