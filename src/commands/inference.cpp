#include <algorithm>
#include <cerrno>
#include <cstring>
#include <deque>
#include <fstream>
#include <iostream>

#include <spdlog/spdlog.h>

#include "endprompt/base/text.h"
#include "endprompt/commands/commands.h"
#include "endprompt/infer/generator.h"
#include "endprompt/ops/device.h"
#include "endprompt/ops/self_check.h"
#include "endprompt/train/evaluator.h"
#include "endprompt/train/memory_plan.h"

namespace endprompt {
namespace {

/// Where a model is to run, and what is left there for KV caches.
struct Placement {
  Placement(const InferenceOptions& options, const hf::Architecture& architecture)
      : model(architecture),
        kind(ops::choose_device(options.device)),
        device(ops::open_device(kind)),
        precision(options.precision.value_or(default_precision(kind))),
        dtype(ops::dtype_of(precision)),
        cache_bytes(Hardware{kind, 1, 1, ops::total_memory_bytes(device)}.usable_bytes() -
                    hf::parameter_count(hf::layout_of(model)) *
                        static_cast<int64_t>(c10::elementSize(dtype))) {}

  void require_room(int64_t tokens, const std::string& origin) const {
    const int64_t needed = inference_bytes(model, tokens, kind, precision);
    if (needed <= cache_bytes) return;
    throw InputError("{}: {} tokens need {} beside the weights, and {} has {} left", origin, tokens,
                     format_bytes(needed), device.str(),
                     format_bytes(std::max<int64_t>(0, cache_bytes)));
  }

  const hf::Architecture& model;
  DeviceKind kind;
  c10::Device device;
  Precision precision;
  c10::ScalarType dtype;
  int64_t cache_bytes;
};

struct LoadedModel {
  LoadedModel(const StoredModel& stored, const Placement& place)
      : decoder(stored.architecture(), place.device),
        parameters(decoder.layout(), *stored.weights(),
                   at::TensorOptions(place.dtype).device(place.device)),
        engine(decoder, parameters, place.dtype) {
    if (place.device.is_cuda()) ops::require_sound_operators(place.device, place.precision);
  }

  Decoder decoder;
  LoadedParameters parameters;
  infer::Engine engine;
};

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
  const Placement place(options, stored.architecture());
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
      defaults.origin = fmt::format("{}:{}", name, line_number);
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

  const LoadedModel model(stored, place);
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

void evaluate(const EvalOptions& options, std::ostream& out) {
  constexpr int64_t kShortLength = 2048;
  const StoredModel stored(options.model);
  const Tokenizer tokenizer = stored.tokenizer();
  const Placement place(options, stored.architecture());
  infer::Probe probe{{}, options.depths, options.samples, kShortLength, options.seed};
  for (const std::string& length : options.lengths)
    probe.lengths.push_back(parse_length(length, "--lengths"));
  if (probe.lengths.empty()) probe.lengths = infer::default_lengths(place.model.window);
  std::ranges::sort(probe.lengths);
  probe.lengths.erase(std::ranges::unique(probe.lengths).begin(), probe.lengths.end());
  probe.short_length = std::min({kShortLength, probe.lengths.front(), place.model.window});
  place.require_room(probe.lengths.back(), "--lengths");
  if (!options.data.empty()) {
    probe.text = read_probe_text({.files = options.data, .text_field = options.text_field},
                                 tokenizer, place.model.vocab_size, probe.wanted_tokens());
  }
  if (const int64_t window = place.model.sliding_window;
      window > 0 && window < probe.lengths.back()) {
    spdlog::warn(
        "the model's sliding window of {} is not applied: it is measured with full attention",
        window);
  }
  if (!options.out.empty()) make_folder(options.out);

  const LoadedModel model(stored, place);
  distributed::Job::run({}, /*timeout_seconds=*/0, [&](distributed::Job& job) {
    distributed::Group alone(job, place.device);
    const infer::Report report = infer::measure(probe, model.engine, tokenizer, alone);
    out << (options.json ? to_json(report).dump() + '\n' : to_table(report));
    if (!options.out.empty()) save(report, fs::path(options.out) / "eval");
  });
}

}  // namespace endprompt
