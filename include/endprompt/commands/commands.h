// The commands that need no training loop. Each prints its result to `out`.

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "endprompt/config/config.h"
#include "endprompt/hf/export.h"

namespace endprompt {

/// How many ranks a run takes on this machine when the user does not say.
int default_ranks(const Config& config);

/// The machine to plan for, where it is not this one.
struct Hypothesis {
  std::optional<int> ranks;
  std::optional<double> gpu_gibibytes;
};

struct Gpus {
  int count;
  int64_t memory_bytes;
  bool have_fp8;
};

/// Plans a run from the model's config.json, on a machine with `gpus`. To count steps, a budget in
/// epochs tokenizes the corpus.
void print_plan(const Config& given, const Hypothesis& hypothesis, std::optional<Gpus> gpus,
                std::ostream& out);

/// The same, with this machine's GPUs.
void dry_run(const Config& given, const Hypothesis& hypothesis, std::ostream& out);

struct InspectOptions {
  std::optional<int64_t> samples;  ///< By default all as JSON, and a few otherwise.
  bool json = false;
  std::string svg;  ///< A file for the chart of distances, if not empty.
};

/// Shows a run's first samples, and the distances that it trains.
void inspect(const Config& given, const InspectOptions& options, std::ostream& out);

void tokenize(const std::string& model, const std::filesystem::path& input, std::ostream& out);

/// `push` names a private repository on the hub to upload the export to.
void export_run(const std::string& run_or_checkpoint, const std::filesystem::path& destination,
                hf::ExportOptions options, std::ostream& out, const std::string& push = "");

/// Prints a model's real window and its RoPE, as JSON.
void show_window(const std::string& model, std::ostream& out);

/// A short config to start from.
std::string_view starter_config();

struct InferenceOptions {
  std::string model;
  Auto<DeviceKind> device;
  Auto<Precision> precision;
};

struct GenerateOptions : InferenceOptions {
  std::string input;                  ///< "-" is stdin.
  std::string output = "-";           ///< "-" is stdout.
  std::optional<std::string> prompt;  ///< In place of both. "-" is stdin.
  bool chat = false;
  double temperature = 0;
  double top_p = 1;
  int64_t seed = 0;
  std::optional<int64_t> max_new_tokens;
  int64_t batch_size = 8;
  std::string window;  ///< A length that takes the place of the model's window, if not empty.
};

void generate(const GenerateOptions& options);

/// What `eval` and `extend` measure on.
struct ExamOptions : InferenceOptions {
  std::vector<std::string> data;
  std::string text_field = "text";
  int64_t samples = 4;
  int64_t seed = 0;
  bool json = false;
};

struct EvalOptions : ExamOptions {
  std::string baseline;  ///< A model to compare with, if not empty.
  std::vector<std::string> chats;
  std::optional<double> max_drift;  ///< Above it, `evaluate` throws once it has reported.
  std::vector<std::string> lengths;
  int64_t depths = 5;
  std::string out;  ///< A folder for eval.json and eval.svg, if not empty.
};

void evaluate(const EvalOptions& options, std::ostream& out);

struct ExtendOptions : ExamOptions {
  std::string target;  ///< A length, or a multiple of the model's window.
  std::string rope;    ///< As `context.rope`. By default it is calibrated, where the base allows.
  std::string out;
};

/// Exports a model with a longer window and no training, and reports how well that works.
void extend(const ExtendOptions& options, std::ostream& out);

/// Lists versions and devices, and compares each fused operator with its reference. True if all is
/// well.
bool doctor(std::ostream& out);

}  // namespace endprompt
