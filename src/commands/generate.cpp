#include <cstring>
#include <deque>
#include <fstream>
#include <iostream>

#include <spdlog/spdlog.h>

#include "commands/line_reader.h"
#include "commands/placement.h"
#include "endprompt/base/text.h"
#include "endprompt/infer/generator.h"
#include "endprompt/plan/inference_memory.h"
#include "endprompt/store/stored_model.h"

namespace endprompt {
namespace {

hf::Architecture with_window(hf::Architecture model, const std::string& window) {
  if (!window.empty()) model.window = parse_length(window, "--window");
  return model;
}

void write_now(std::ostream& output, std::string_view text, const std::string& name) {
  if (!(output << text).flush())
    throw std::system_error(errno, std::generic_category(), name + ": cannot write");
}

class Generation {
 public:
  explicit Generation(const GenerateOptions& options)
      : options_(options),
        stored_(options.model),
        tokenizer_(stored_.tokenizer()),
        place_(placement_for(options, with_window(stored_.architecture(), options.window))),
        parser_(tokenizer_, place_.model, options.chat),
        defaults_{.stop_tokens = stored_.stop_tokens(tokenizer_),
                  .sampling = {options.temperature, options.top_p},
                  .seed = options.seed} {}

  void answer_lines() {
    constexpr int64_t kUsualTokens = 128;
    defaults_.max_new_tokens = options_.max_new_tokens.value_or(kUsualTokens);
    LineReader input(options_.input);
    if (std::error_code absent;
        input.is_a_file() && fs::equivalent(options_.input, options_.output, absent))
      throw InputError("--output: {} is the input", options_.output);
    const auto read = [&](bool wait) -> std::optional<infer::Request> {
      while (const auto line = input.next(wait)) {
        if (!is_blank(*line)) return parse(*line, input.origin());
      }
      return std::nullopt;
    };
    // A file is checked to its end first, so that a bad last line costs no time and no old output.
    std::deque<infer::Request> ready;
    const bool whole = input.is_a_file() && options_.input != "-";
    for (std::optional<infer::Request> request; whole && (request = read(true));)
      ready.push_back(std::move(*request));

    const infer::LoadedModel model(*stored_.weights(), place_);
    std::ofstream file;
    if (options_.output != "-") file.open(options_.output);
    if (!file) throw InputError("{}: {}", options_.output, std::strerror(errno));
    std::exception_ptr bad_line;  // In a stream, it waits until those before it are answered.
    const auto next = [&](bool wait) -> std::optional<infer::Request> {
      if (!ready.empty()) {
        infer::Request request = std::move(ready.front());
        ready.pop_front();
        return request;
      }
      try {
        if (!bad_line) return read(wait);
      } catch (const InputError&) {
        bad_line = std::current_exception();
      }
      return std::nullopt;
    };
    run(model, {next, [&](const infer::Completion& completion) {
                  write_now(file.is_open() ? file : std::cout, to_line(completion) + '\n',
                            options_.output);
                }});
    if (bad_line) std::rethrow_exception(bad_line);
  }

  void answer_prompt(const std::string& prompt) {
    constexpr int64_t kUsualTokens = 1024;
    require_utf8(prompt, "--prompt");
    defaults_.max_new_tokens = options_.max_new_tokens.value_or(1);
    infer::Request request = parse(Json{{"prompt", prompt}}.dump(), "--prompt");
    request.max_new_tokens = options_.max_new_tokens.value_or(
        std::min(kUsualTokens, place_.model.window - std::ssize(request.prompt)));

    size_t shown = 0;
    const auto show = [&](std::string_view text) {
      if (text.size() > shown)
        write_now(std::cout, text.substr(std::exchange(shown, text.size())), "stdout");
    };
    const auto watch = [&](std::span<const TokenId> tokens) {
      if (tokens.empty() || std::ranges::contains(request.stop_tokens, tokens.back())) return;
      // A character can take several tokens.
      if (const std::string text = tokenizer_.decode(tokens, /*keep_special=*/false);
          !text.ends_with("\uFFFD"))
        show(text);
    };
    std::optional<infer::Request> unasked = request;
    run(infer::LoadedModel(*stored_.weights(), place_),
        {[&](bool /*wait*/) { return std::exchange(unasked, std::nullopt); },
         [&](const infer::Completion& completion) { show(completion.text + '\n'); }, watch});
  }

 private:
  infer::Request parse(std::string_view line, const std::string& origin) {
    defaults_.origin = origin;
    infer::Request request = parser_.parse(line, defaults_);
    place_.require_room(request.most_tokens(), origin);
    ++defaults_.seed;  // So that a prompt that is repeated is sampled anew.
    return request;
  }

  void run(const infer::LoadedModel& model, const infer::Client& client) const {
    const auto bytes = [&](int64_t tokens) {
      return inference_bytes(place_.model, tokens, place_.kind, place_.precision);
    };
    const int64_t tokens = (place_.cache_bytes - bytes(0)) / (bytes(1) - bytes(0));
    const infer::GenerationSpeed speed =
        infer::generate(model.engine, tokenizer_, {options_.batch_size, tokens}, client);
    spdlog::info("read {} tokens at {:.1f} tokens/s; decoded {} at {:.2f} tokens/s",
                 speed.prefill.tokens, speed.prefill.rate(), speed.decoding.tokens,
                 speed.decoding.rate());
  }

  const GenerateOptions& options_;
  StoredModel stored_;
  Tokenizer tokenizer_;
  infer::Placement place_;
  infer::RequestParser parser_;
  infer::Request defaults_;
};

}  // namespace

void generate(const GenerateOptions& options) {
  if (options.prompt.has_value() == !options.input.empty())
    throw InputError("give either --prompt or --input; see --help");
  Generation generation(options);
  if (!options.prompt) return generation.answer_lines();
  generation.answer_prompt(options.prompt == "-"
                               ? std::string(std::istreambuf_iterator<char>(std::cin), {})
                               : *options.prompt);
}

}  // namespace endprompt
