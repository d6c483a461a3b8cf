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

/// A chat's text, cut so that every second stretch is an answer.
using Stretches = std::vector<std::string>;

/// A model's chat template, which transformers renders. The spelling of a special token is text in
/// every turn but the assistant's.
class ChatTemplate {
 public:
  /// `date` is for a template that prints one, as 2027-01-31. By default it is today.
  explicit ChatTemplate(std::filesystem::path folder, std::string date = "");

  const std::string& date() const { return date_; }

  std::vector<Chat> encode(std::span<const ChatRow> rows) { return render(rows, /*prompt=*/false); }
  /// For a faster tokenizer than transformers'. A row whose text does not tell its tokens, because
  /// a user spells a special one, has no stretches.
  std::vector<Stretches> lay_out(std::span<const ChatRow> rows);
  /// The conversation, and then the start of the assistant's next turn.
  std::vector<int32_t> prompt(const ChatRow& row) {
    return render({&row, 1}, /*prompt=*/true).front().tokens;
  }
  /// The same for one turn of the user's.
  std::vector<int32_t> ask(const std::string& question, const std::string& origin);

 private:
  /// One result for each row.
  Json call(const char* function, std::span<const ChatRow> rows, Json arguments);
  std::vector<Chat> render(std::span<const ChatRow> rows, bool prompt);

  std::filesystem::path folder_;
  std::string date_;
  PythonModule python_;
};

}  // namespace endprompt::hf
