#include <algorithm>
#include <cerrno>
#include <cstring>
#include <deque>
#include <format>
#include <fstream>
#include <iostream>

#include <spdlog/spdlog.h>

#include "commands/placement.h"
#include "endprompt/base/text.h"
#include "endprompt/infer/generator.h"
#include "endprompt/plan/inference_memory.h"
#include "endprompt/store/stored_model.h"

namespace endprompt {
namespace {

template <typename Stream>
Stream open_stream(const std::string& path) {
  if (path == "-") return {};
  if (fs::is_directory(path)) throw InputError("{}: is a folder, not a file", path);
  Stream stream(path);
  if (!stream) throw InputError("{}: {}", path, std::strerror(errno));
  return stream;
}

}  // namespace

void generate(const GenerateOptions& options) {
  const StoredModel stored(options.model);
  const Tokenizer tokenizer = stored.tokenizer();
  hf::Architecture limits = stored.architecture();
  if (!options.window.empty()) limits.window = parse_length(options.window, "--window");
  const infer::Placement place = placement_for(options, limits);
  infer::Request defaults{.max_new_tokens = options.max_new_tokens,
                          .stop_tokens = hf::read_eos_ids(stored.folder().path)};
  if (const auto eos = tokenizer.eos()) defaults.stop_tokens.push_back(*eos);
  std::erase_if(defaults.stop_tokens,
                [&](TokenId token) { return token < 0 || token >= place.model.vocab_size; });

  const bool piped = options.input == "-";
  auto input_file = open_stream<std::ifstream>(options.input);
  std::istream& input = piped ? std::cin : input_file;
  if (std::error_code absent; !piped && fs::equivalent(options.input, options.output, absent)) {
    throw InputError("--output: {} is the input", options.output);
  }
  int64_t line_number = 0;
  const auto read = [&]() -> std::optional<infer::Request> {
    for (std::string line; std::getline(input, line);) {
      const std::string name = piped ? "stdin" : options.input;
      require_utf8(line, name, ++line_number);
      if (is_blank(line)) continue;
      defaults.origin = std::format("{}:{}", name, line_number);
      infer::Request request = infer::parse_request(line, defaults, tokenizer, place.model);
      place.require_room(request.most_tokens(), request.origin);
      return request;
    }
    return std::nullopt;
  };
  // A file is checked to its end first, so that a bad last line costs no time and no old output.
  std::deque<infer::Request> ready;
  for (std::optional<infer::Request> request; !piped && (request = read());)
    ready.push_back(std::move(*request));

  const infer::LoadedModel model(*stored.weights(), place);
  auto output_file = open_stream<std::ofstream>(options.output);
  std::ostream& output = options.output == "-" ? std::cout : output_file;
  const infer::GenerationSpeed speed = infer::generate(
      model.engine, tokenizer,
      {options.batch_size,
       place.cache_bytes - inference_bytes(place.model, 0, place.kind, place.precision)},
      [&]() -> std::optional<infer::Request> {
        if (ready.empty()) return read();
        infer::Request request = std::move(ready.front());
        ready.pop_front();
        return request;
      },
      [&](const infer::Completion& completion) {
        if (!(output << to_line(completion) << '\n').flush()) {
          throw std::system_error(errno, std::generic_category(),
                                  options.output + ": cannot write");
        }
      });
  spdlog::info("read {} tokens at {:.1f} tokens/s; decoded {} at {:.2f} tokens/s",
               speed.prefill.tokens, speed.prefill.rate(), speed.decoding.tokens,
               speed.decoding.rate());
}

}  // namespace endprompt
