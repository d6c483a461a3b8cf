#include "commands.h"

#include <format>
#include <iostream>
#include <map>
#include <memory>

#include <CLI/CLI.hpp>

#include "endprompt/base/error.h"
#include "endprompt/base/file.h"
#include "endprompt/base/host.h"
#include "endprompt/base/json.h"
#include "endprompt/base/text.h"
#include "endprompt/commands/commands.h"
#include "endprompt/hf/export.h"
#include "libtorch_commands.h"

namespace endprompt::cli {
namespace {

constexpr const char* kTargetHelp = "A length, as 32k, or a multiple of the window, as 4x";
constexpr const char* kModelHelp =
    "A Hugging Face folder, a peft adapter, a hub id or a run folder";

/// An option that names files. A shell leaves the `~` of `--out=~/x` as it is.
template <typename T>
CLI::Option* add_path(CLI::App& command, const char* name, T& value, const char* help) {
  return command.add_option(name, value, help)->transform(expand_home)->allow_extra_args(false);
}

CLI::Validator one_of(const std::vector<std::string>& names) {
  const auto check = [names](const std::string& given) -> std::string {
    if (std::ranges::contains(names, given)) return "";
    return std::format("expected {}, found {}{}", join(names, " or "), given,
                       did_you_mean(given, names));
  };
  return {check, std::format("{{{}}}", join(names, ","))};
}

/// Adds a subcommand whose options live as long as it does.
template <typename Options, typename Run>
std::pair<CLI::App*, Options*> add(CLI::App& app, const char* name, const char* help,
                                   const char* example, const Run& run) {
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand(name, help);
  command->option_defaults()->always_capture_default();
  command->footer(std::format("Example:\n  endprompt {} {}", name, example));
  command->callback([options, run] { run(*options); });
  return {command, options.get()};
}

template <typename T>
CLI::Option* add_choice(CLI::App& command, const char* name, T& value,
                        const std::map<std::string, T>& choices, const char* help) {
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& choice : choices) names.push_back(choice.first);
  const auto set = [&value, choices](const std::string& chosen) { value = choices.at(chosen); };
  return command.add_option_function<std::string>(name, set, help)->check(one_of(names));
}

struct ConfigOptions {
  std::string file;
  std::string model;
  std::vector<std::string> data;
  std::string target;
  std::string output;
  std::vector<std::string> overrides;

  void declare(CLI::App& command) {
    add_path(command, "--config", file,
             "A JSON or YAML file, or a shipped recipe's name. Without one, the recommended recipe "
             "is used");
    add_path(command, "--model", model, kModelHelp);
    add_path(command, "--data", data, "Long text, or chats to replay; may be repeated");
    command.add_option("--target", target, kTargetHelp);
    add_path(command, "--out", output, "The run folder");
    // One value each time, or CLI11 would split key=[a,b] and swallow what follows.
    command
        .add_option("--set", overrides, "Override a key, as key=value; `endprompt keys` lists them")
        ->allow_extra_args(false);
  }

  Config load() const {
    std::vector<std::string> all;
    for (const auto& [key, value] : std::map<std::string, Json>{{"model", model},
                                                                {"data.files", data},
                                                                {"context.target_length", target},
                                                                {"output", output}}) {
      if (!value.empty() && value != Json("")) all.push_back(key + '=' + value.dump());
    }
    all.append_range(overrides);
    if (file.empty() && all.empty())
      throw InputError("give --config, or --model, --data, --target and --out; see --help");
    return load_config(file, all);
  }
};

void add_train(CLI::App& app, const Arguments& arguments, int& exit_code) {
  struct Options : ConfigOptions, Hypothesis {
    bool dry = false;
  };
  const auto [command, options] =
      add<Options>(app, "train", "Extend a model, or resume doing so",
                   "--model HuggingFaceTB/SmolLM-135M --data books/ --target 4x --out runs/smollm",
                   [arguments, &exit_code](const Options& given) {
                     if (given.dry && (given.gpu_gibibytes || !may_have_gpu()))
                       return print_plan(given.load(), given, {}, std::cout);
                     const LibTorchCommands commands = with_libtorch(arguments);
                     if (given.dry) return commands.dry_run(given.load(), given, std::cout);
                     exit_code = commands.train(given.load(), given.ranks, arguments);
                   });
  options->declare(*command);
  command->add_option("--nproc", options->ranks, "Ranks on this node (default: one for each GPU)")
      ->check(CLI::Range(1, 65536));
  CLI::Option* dry =
      command->add_flag("--dry-run", options->dry, "Print the plan, and train nothing");
  command
      ->add_option("--gpu-memory", options->gpu_gibibytes, "Plan for --nproc GPUs of this many GiB")
      ->check(CLI::Range(1.0, 65536.0))
      ->needs(dry);
}

void add_export(CLI::App& app, const Arguments& arguments) {
  struct Options {
    std::string run;
    std::string out;
    std::string push;
    hf::ExportOptions format;
  };
  const auto [command, options] =
      add<Options>(app, "export", "Write a checkpoint as a Hugging Face folder",
                   "runs/llama3_64k --out llama3-64k", [arguments](const Options& given) {
                     with_libtorch(arguments).export_run(given.run, given.out, given.format,
                                                         std::cout, given.push);
                   });
  add_path(*command, "RUN_OR_CHECKPOINT", options->run, "A run folder means its newest checkpoint")
      ->required();
  add_path(*command, "--out", options->out, "A new or empty folder")->required();
  add_choice(*command, "--dtype", options->format.dtype,
             {{"bf16", hf::Dtype::kBf16}, {"fp16", hf::Dtype::kFp16}, {"fp32", hf::Dtype::kFp32}},
             "Default: bf16, or fp32 where rounding would lose the training");
  command->add_option("--push", options->push,
                      "Also upload it, to a private repository of this name");
  command->add_option("--shard-size", options->format.shard_bytes, "Default: 5GB")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true));
}

void add_inspect(CLI::App& app, const Arguments& arguments) {
  struct Options : ConfigOptions, InspectOptions {};
  const auto [command, options] =
      add<Options>(app, "inspect", "Show the samples and the distances that a run trains on",
                   "--config configs/llama3_64k.json --samples 2 --svg distances.svg",
                   [arguments](const Options& given) {
                     with_libtorch(arguments).inspect(given.load(), given, std::cout);
                   });
  options->declare(*command);
  command->add_option("--samples", options->samples, "How many (default: 3, or all with --json)")
      ->check(CLI::NonNegativeNumber);
  command->add_flag("--json", options->json,
                    "One line a sample: input_ids, position_ids, loss_weights");
  add_path(*command, "--svg", options->svg, "Also chart the supervision by distance, in this file");
}

void add_tokenize(CLI::App& app) {
  struct Options {
    std::string model;
    std::string input;
  };
  const auto [command, options] =
      add<Options>(app, "tokenize", "Print the token ids of corpus text, without BOS or EOS",
                   "HuggingFaceTB/SmolLM2-135M --input rows.jsonl",
                   [](const Options& given) { tokenize(given.model, given.input, std::cout); });
  add_path(*command, "MODEL", options->model, kModelHelp)->required();
  add_path(*command, "--input", options->input, "Rows with a \"text\" field, as in a corpus")
      ->required();
}

void declare(CLI::App& command, InferenceOptions& options) {
  add_path(command, "MODEL", options.model, kModelHelp)->required();
  add_choice(command, "--device", options.device,
             {{"auto", std::nullopt}, {"cpu", DeviceKind::kCpu}, {"cuda", DeviceKind::kCuda}},
             "Choose among GPUs with CUDA_VISIBLE_DEVICES");
  add_choice(command, "--precision", options.precision,
             {{"auto", std::nullopt}, {"fp32", Precision::kFp32}, {"bf16", Precision::kBf16}},
             "Default: fp32 on the CPU, bf16 on a GPU");
}

void add_generate(CLI::App& app, const Arguments& arguments) {
  const auto [command, options] = add<GenerateOptions>(
      app, "generate", "Answer one prompt, or a file of them",
      "llama3-64k --chat --prompt 'Who wrote Frankenstein?'",
      [arguments](const GenerateOptions& given) { with_libtorch(arguments).generate(given); });
  declare(*command, *options);
  command->add_option("--prompt", options->prompt, "Its answer streams to stdout; - is stdin");
  CLI::Option* input =
      add_path(*command, "--input", options->input,
               R"(JSON Lines with "prompt", "messages" or "input_ids"; - is stdin)");
  add_path(*command, "--output", options->output, "JSON Lines, in input order; - is stdout")
      ->needs(input);
  command->add_flag("--chat", options->chat,
                    "A prompt is a user's turn, in the model's chat template");
  command->add_option("--temperature", options->temperature, "0 is greedy")
      ->check(CLI::Range(0.0, 1e6));
  command
      ->add_option("--top-p", options->top_p,
                   "Sample among the likeliest tokens that have so much probability")
      ->check(CLI::Range(0.0, 1.0));
  command->add_option("--seed", options->seed, "Decides the samples");
  command
      ->add_option("--max-new-tokens", options->max_new_tokens,
                   "Default: 128, or 1024 for --prompt; a line may give its own")
      ->check(CLI::Range(0, INT32_MAX));
  command
      ->add_option("--batch-size", options->batch_size, "The most sequences that decode together")
      ->check(CLI::Range(1, 4096));
  command->add_option(
      "--window", options->window,
      "Allow this many tokens, as 32k, and not the model's window; RoPE is unchanged");
}

void declare_exam(CLI::App& command, ExamOptions& options) {
  declare(command, options);
  add_path(command, "--data", options.data,
           "Long text, to hide facts in and for the losses; may be repeated");
  command.add_option("--text-field", options.text_field, "Of JSON rows in --data");
  command
      .add_option("--samples", options.samples,
                  "Prompts of up to 16 facts at each length, and texts for each loss")
      ->check(CLI::Range(1, 10000));
  command.add_option("--seed", options.seed, "Decides the facts and every other draw");
  command.add_flag("--json", options.json, "Print JSON instead of tables");
}

void add_eval(CLI::App& app, const Arguments& arguments) {
  const auto [command, options] =
      add<EvalOptions>(app, "eval", "Measure retrieval by length and depth, and loss by position",
                       "llama3-64k --baseline meta-llama/Meta-Llama-3-8B --data books/",
                       [arguments](const EvalOptions& given) {
                         with_libtorch(arguments).evaluate(given, std::cout);
                       });
  declare_exam(*command, *options);
  CLI::Option* baseline = add_path(*command, "--baseline", options->baseline,
                                   "The base model: adds its scores, the share and the drift");
  add_path(*command, "--chat", options->chats,
           "Chats, to measure the drift on the assistant's turns")
      ->needs(baseline);
  command
      ->add_option("--max-drift", options->max_drift,
                   "Exit 1 if a drift is over so many nats of KL a token")
      ->check(CLI::NonNegativeNumber)
      ->needs(baseline);
  command
      ->add_option("--lengths", options->lengths, "Default: the window, and its halves down to 4k")
      ->delimiter(',')
      ->allow_extra_args(false);
  command
      ->add_option("--depths", options->depths,
                   "Places in a prompt for which retrieval is reported")
      ->check(CLI::Range(1, 101));
  add_path(*command, "--out", options->out, "A folder for eval.json and the heat map eval.svg");
}

void add_extend(CLI::App& app, const Arguments& arguments) {
  const auto [command, options] = add<ExtendOptions>(
      app, "extend", "Lengthen a model's window without training, and measure it",
      "HuggingFaceTB/SmolLM-135M --target 8k --out smollm-8k",
      [arguments](const ExtendOptions& given) {
        with_libtorch(arguments).extend(given, std::cout);
      });
  declare_exam(*command, *options);
  command->add_option("--target", options->target, kTargetHelp)->required();
  add_path(*command, "--out", options->out, "A new or empty folder")->required();
  command->add_option("--rope", options->rope, "Default: calibrated; banded skips the search")
      ->check(one_of({"calibrated", "banded", "auto", "linear", "ntk", "yarn", "llama3"}));
}

}  // namespace

void add_commands(CLI::App& app, const Arguments& arguments, int& exit_code) {
  add_extend(app, arguments);
  add_train(app, arguments, exit_code);
  add_export(app, arguments);
  add_inspect(app, arguments);
  add_tokenize(app);
  add_generate(app, arguments);
  add_eval(app, arguments);
  const auto [window, model] = add<std::string>(
      app, "window", "Print a model's real window and its RoPE", "HuggingFaceTB/SmolLM-135M",
      [](const std::string& given) { show_window(given, std::cout); });
  add_path(*window, "MODEL", *model, kModelHelp)->required();
  app.add_subcommand("init", "Print a short config to start from")->callback([] {
    std::cout << starter_config();
  });
  app.add_subcommand("doctor", "List versions and devices, and check every fused operator")
      ->callback([arguments, &exit_code] {
        exit_code = with_libtorch(arguments).doctor(std::cout) ? kSuccess : kFailure;
      });
  app.add_subcommand("keys", "Print every config key as a Markdown table")->callback([] {
    std::cout << config_reference();
  });
}

}  // namespace endprompt::cli
