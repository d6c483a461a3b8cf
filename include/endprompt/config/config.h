#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

namespace endprompt {

enum class DeviceKind : uint8_t { kCpu, kCuda };
enum class Precision : uint8_t { kFp32, kBf16, kFp8 };
enum class RopeRule : uint8_t {
  kNone,
  kLinear,
  kNtk,
  kYarn,
  kLlama3,
  kTheta,
  kBanded,
  kCalibrated
};
enum class Method : uint8_t {
  kEndPrompt,
  kShort,
  kFull,
  kTail,
  kPose,
  kEndPromptPose,
  kRecall,
  kSft,
  kInterleaved
};
enum class DataFormat : uint8_t { kText, kJson, kCsv, kTsv, kParquet, kArrow };
/// Which of the files that a folder or glob holds are read.
enum class Selection : uint8_t { kTraining, kHeldOut, kAll };
enum class WaveUnit : uint8_t { kSlice, kFile };
enum class Recipe : uint8_t { kNone, kRecommended };
enum class Objective : uint8_t { kNextToken, kDistill };
enum class TrainedParameters : uint8_t { kAll, kAttention };
enum class Anchor : uint8_t { kRandom, kEnd, kNext };
enum class Schedule : uint8_t { kConstant, kCosine, kLinear };
enum class Sharding : uint8_t { kGradients, kParameters };
enum class ReduceEvery : uint8_t { kStep, kMicroBatch };

constexpr const char* name_of(Precision precision) {
  return precision == Precision::kFp32 ? "fp32" : precision == Precision::kBf16 ? "bf16" : "fp8";
}

constexpr Precision default_precision(DeviceKind device) {
  return device == DeviceKind::kCuda ? Precision::kBf16 : Precision::kFp32;
}

/// A setting that is `auto`, and so empty, until something resolves it.
template <typename T>
using Auto = std::optional<T>;

/// A run's settings. Each one's name, default, check and help are in src/config/keys.cpp.
struct Config {
  std::string model;
  std::string output;
  int64_t seed{};
  Auto<DeviceKind> device;

  // A section that has `auto` keys derives from a struct of its other keys, which a RunSpec takes
  // as it is.

  struct Reading {
    std::string text_field;
    bool shuffle{};
    int64_t min_document_tokens{};
    double held_out{};
    Auto<DataFormat> format;
    Selection select{};
    WaveUnit wave_unit{};
    bool tokenizer_settings{};
    std::string end_token;
    bool chat_template{};
    double chat_share{};
  };

  struct Data : Reading {
    std::vector<std::string> files;
    std::optional<std::vector<double>> weights;
    Auto<int64_t> sequence_length;
    Auto<std::string> cache_dir;
    Auto<bool> waves;
    Auto<std::string> chat_date;
  } data;

  struct Recall {
    int64_t length{};
    int64_t cue{};
    int64_t count{};
    double weight{};
    Anchor anchor{};
    bool end_prompt{};
    double pose{};
  };

  struct Interleaved {
    int64_t documents{};
    int64_t cuts{};
    int64_t repeats{};
    bool amplify{};
    double plain{};
  };

  struct Banded {
    std::optional<double> headroom;
    std::optional<double> low;
    std::optional<double> high;
    std::optional<double> gain;

    bool any() const { return headroom || low || high || gain; }
    bool all() const { return headroom && low && high && gain; }
  };

  struct Positions {
    int64_t target_length{};
    Method method{};
    std::vector<std::string> end_prompts;
    double end_prompt_weight{};
    int64_t tail_length{};
    Recall recall;
    int64_t attention_groups{};
    Interleaved interleaved;
  };

  struct Context : Positions {
    Auto<RopeRule> rope;
    Auto<double> factor;
    std::optional<double> rope_theta;
    Banded banded;
    Auto<int64_t> base_window;
    /// A target given as `4x`. It stands for `target_length` until the base's window is known.
    std::optional<double> target_multiple;
  } context;

  struct Lora {
    int64_t rank{};  ///< 0 trains every weight.
    double alpha{};

    double scale() const { return alpha / double(rank); }
  } lora;

  struct Optimizer {
    int64_t batch_size{};
    double learning_rate{};
    int64_t warmup_steps{};
    Schedule schedule{};
    double weight_decay{};
    double max_grad_norm{};
  };

  struct Runtime {
    bool overlap{};
    bool profile{};
    int64_t timeout_seconds{};
  };

  /// What the planner chooses, unless the user has.
  struct MemoryChoices {
    Auto<Precision> precision;
    Auto<Precision> state;
    Auto<Sharding> sharding;
    Auto<ReduceEvery> reduce_every;
    Auto<int64_t> micro_batch_size;
    Auto<int64_t> recompute;  ///< A number of blocks, which may exceed the model's.
    Auto<bool> offload;
  };

  struct Train : Optimizer, Runtime, MemoryChoices {
    // Exactly one of these three is set.
    std::optional<double> epochs;
    std::optional<int64_t> steps;
    std::optional<int64_t> tokens;

    bool from_scratch{};
    Objective objective{};
    TrainedParameters parameters{};
    Recipe recipe{};
  } train;

  struct Probes {
    int64_t every_steps{};
    int64_t depths{};
    int64_t samples{};
    int64_t held_out_every{};
    int64_t held_out_samples{};
  };

  struct Eval : Probes {
    Auto<bool> enabled;
    std::optional<std::vector<std::string>> files;
  } eval;

  struct Checkpoint {
    int64_t every_steps{};
    int64_t keep{};
    int64_t timeout_seconds{};
    Auto<bool> background;
  } checkpoint;

  /// The keys that no file or override named, with the defaults that they got.
  std::map<std::string, std::string> defaults;
  /// The keys that an override named.
  std::set<std::string> overrides;
};

/// Reads a JSON or YAML file over those that it extends, applies `key=value` overrides in order,
/// and checks every key. With no file, it starts from `train.recipe: recommended`.
Config load_config(const std::filesystem::path& file, std::span<const std::string> overrides = {});

/// Every key's value, by its dotted name.
std::map<std::string, nlohmann::json> settings_of(const Config& config);

/// Whether `config` leaves a key to us: it is `auto`, or has its default and was not named.
bool leaves_open(const Config& config, const std::string& key, const nlohmann::json& value);

/// `config` with other values for some keys. `origin` names their source in an error.
Config with_settings(const Config& config, const std::map<std::string, nlohmann::json>& settings,
                     const std::string& origin);

/// `config` with other defaults for those of these keys that it leaves out.
Config with_defaults(const Config& config, std::map<std::string, nlohmann::json> defaults);

/// Whether a file or an override set `train.epochs`, `train.steps` or `train.tokens`.
bool names_a_budget(const Config& config);

/// Every key, as a document that reads back to the same settings.
nlohmann::json to_json(const Config& config);
Config config_from_json(const nlohmann::json& document, const std::string& origin);

/// Reads a length as the config does, so that 64k is 65536. `origin` names it in an error.
int64_t parse_length(const std::string& text, const std::string& origin);

/// A Markdown table of every key with its default and help.
std::string config_reference();

}  // namespace endprompt
