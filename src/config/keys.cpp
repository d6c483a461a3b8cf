#include "config/keys.h"

#include "config/types.h"

namespace endprompt::config {
namespace {

constexpr auto kRequired = std::nullopt;
constexpr int64_t kLongestWait = int64_t{7} * 24 * 3600;
constexpr int64_t kLargestBatch = int64_t{1} << 24;

template <typename T>
Key key(std::string name, T& field, const Type<T>& type, std::optional<Json> fallback,
        std::string help) {
  return {std::move(name),
          std::move(fallback),
          type.expected,
          std::move(help),
          [&field, type](const Json& value) {
            auto read = type.read(value);
            if (read) field = *read;
            return read.has_value();
          },
          [&field, type] { return type.write(field); },
          type.names};
}

/// A length, or a multiple such as 4x.
Key target_key(Config::Context& context) {
  Key target = key("context.target_length", context.target_length, length(), kRequired,
                   "The window L to extend to.");
  target.expected += ", or a multiple of the base's window, as 4x";
  target.set = [&context, set_length = target.set](const Json& value) {
    context.target_multiple.reset();
    const std::string word = value.is_string() ? lower_case(value) : "";
    if (!word.ends_with('x')) return set_length(value);
    context.target_multiple = real_above(0).read(word.substr(0, word.size() - 1));
    return context.target_multiple.has_value();
  };
  target.get = [&context] {
    return context.target_multiple ? Json(std::format("{}x", *context.target_multiple))
                                   : Json(context.target_length);
  };
  return target;
}

/// Its `auto` differs from file to file, so a run stores it as unset.
Type<Auto<DataFormat>> data_format() {
  using enum DataFormat;
  const auto names = choice<DataFormat>({{"text", kText},
                                         {"jsonl", kJson},
                                         {"json", kJson},
                                         {"csv", kCsv},
                                         {"tsv", kTsv},
                                         {"parquet", kParquet},
                                         {"arrow", kArrow}});
  auto type = or_auto(names);
  type.write = or_unset(names).write;
  return type;
}

}  // namespace

std::vector<Key> keys(Config& config) {
  auto& data = config.data;
  auto& context = config.context;
  auto& recall = context.recall;
  auto& interleaved = context.interleaved;
  auto& train = config.train;
  const Json unset = nullptr;
  const auto state = choice<Precision>({{"fp32", Precision::kFp32}, {"bf16", Precision::kBf16}});
  return {
      key("model", config.model, path(), kRequired,
          "The base model: a Hugging Face folder, a peft adapter, a hub id or a run folder."),
      key("output", config.output, path(), kRequired, "The run folder."),
      key("seed", config.seed, integer(0), 0, "Decides the sample order and every other draw."),
      key("device", config.device,
          or_auto(choice<DeviceKind>({{"cpu", DeviceKind::kCpu}, {"cuda", DeviceKind::kCuda}})),
          "auto", "`auto` takes a GPU if there is one, and refuses if it is there but unusable."),

      key("data.files", data.files, paths(), kRequired,
          "Text, rows or chats: by path, folder, glob or `hf://datasets/OWNER/NAME/GLOB`."),
      key("data.format", data.format, data_format(), "auto",
          "Of all of `data.files`. `auto` goes by its extension, or else by how it begins."),
      key("data.select", data.select,
          choice<Selection>({{"training", Selection::kTraining}, {"all", Selection::kAll}}),
          "training",
          "`all` also reads a data set's other splits, and the files that lie beside its data."),
      key("data.weights", data.weights, or_unset(list_of(real_above(0), "numbers above 0")), unset,
          "One for each entry of `data.files`: its share of the samples. Without them, all text is "
          "one corpus, and all chats are another."),
      key("data.chat_share", data.chat_share, real_between(0, 1), 0.25,
          "The share of samples that are chats, where there are both and no weights."),
      key("data.chat_template", data.chat_template, flag(), true,
          "Render chats and instruction rows with the model's template."),
      key("data.chat_date", data.chat_date, or_auto(text()), "auto",
          "For a template that prints the date, as 2027-01-31. `auto` is the day the run begins."),
      key("data.end_token", data.end_token, text(), "end_of_text",
          "Ends each document: a token's spelling, `eos` for the tokenizer's EOS, or "
          "`end_of_text`, "
          "which differs where that EOS ends a chat turn."),
      key("data.tokenizer_settings", data.tokenizer_settings, flag(), true,
          "Take the added tokens and the BOS that the files beside the tokenizer ask for."),
      key("data.held_out", data.held_out, share(0.5), 0.0,
          "The share of samples that is never trained on. Their loss goes into the metrics."),
      key("data.text_field", data.text_field, text(), "text",
          "The field of a JSON row that holds its text."),
      key("data.sequence_length", data.sequence_length, or_auto(length()), "auto",
          "Tokens in a sample, end prompt included. `auto` is the base model's window, at most "
          "8192."),
      key("data.shuffle", data.shuffle, flag(), true, "Visit samples in a new order each epoch."),
      key("data.waves", data.waves, or_auto(flag()), "auto",
          "Shuffle the first epoch in ever larger waves, and tokenize only those that the "
          "run reaches. `auto` does so for a budget in steps or tokens."),
      key("data.wave_unit", data.wave_unit,
          choice<WaveUnit>({{"slice", WaveUnit::kSlice}, {"file", WaveUnit::kFile}}), "slice",
          "A wave is slices from all over the corpus, or whole files, which are quicker to read "
          "and "
          "can miss a kind of text."),
      key("data.min_document_tokens", data.min_document_tokens, integer(0), 0,
          "Shorter documents are left out, and counted."),
      key("data.cache_dir", data.cache_dir, or_auto(path()), "auto",
          "Where token caches are kept. `auto` is `$XDG_CACHE_HOME/endprompt`, or "
          "`~/.cache/endprompt`."),

      target_key(context),
      key("context.base_window", context.base_window, or_auto(length()), "auto",
          "The window L0 that is stretched. `auto` is the longest distance that the base attends "
          "over."),
      key("context.rope", context.rope,
          or_auto(choice<RopeRule>({{"banded", RopeRule::kBanded},
                                    {"calibrated", RopeRule::kCalibrated},
                                    {"none", RopeRule::kNone},
                                    {"linear", RopeRule::kLinear},
                                    {"ntk", RopeRule::kNtk},
                                    {"yarn", RopeRule::kYarn},
                                    {"llama3", RopeRule::kLlama3},
                                    {"theta", RopeRule::kTheta}})),
          "auto", "How RoPE is stretched. `auto` is `banded`, or a scaled base's own type."),
      key("context.factor", context.factor, or_auto(real_from(1)), "auto",
          "The stretch s, relative to the base model. `auto` derives it from L."),
      key("context.rope_theta", context.rope_theta, or_unset(real_above(1)), unset,
          "The new RoPE base, for `rope: theta`."),
      key("context.banded.headroom", context.banded.headroom, or_unset(real_from(1)), unset,
          "Slow pairs are stretched by this times s. Where one of these four keys is unset, "
          "`banded` has a rule for it, and `calibrated` searches it."),
      key("context.banded.low", context.banded.low, or_unset(real_above(0)), unset,
          "Pairs that turn fewer times than this in the base's window are stretched in full."),
      key("context.banded.high", context.banded.high, or_unset(real_above(0)), unset,
          "Pairs that turn more often than this are left alone."),
      key("context.banded.gain", context.banded.gain, or_unset(real_above(0)), unset,
          "Multiplies attention's logits. It is folded into the weights."),
      key("context.method", context.method,
          choice<Method>({{"endprompt", Method::kEndPrompt},
                          {"short", Method::kShort},
                          {"full", Method::kFull},
                          {"tail", Method::kTail},
                          {"pose", Method::kPose},
                          {"endprompt_pose", Method::kEndPromptPose},
                          {"recall", Method::kRecall},
                          {"interleaved", Method::kInterleaved},
                          {"sft", Method::kSft}}),
          "endprompt", "The position plan."),
      key("context.end_prompts", context.end_prompts, texts(),
          Json::array({"This is the end of text, please pay attention here"}),
          "Each sample draws one. Special tokens may be spelled out."),
      key("context.end_prompt_weight", context.end_prompt_weight, real_above(0), 0.1,
          "The loss weight of an end-prompt token, where a context token has 1."),
      key("context.tail_length", context.tail_length, integer(1, kLargestBatch), 20,
          "`tail` moves so many tokens to the end of the window."),
      key("context.recall.length", recall.length, integer(2, kLargestBatch), 12,
          "Tokens in a quote, its cue included."),
      key("context.recall.cue", recall.cue, integer(1, kLargestBatch), 4,
          "The first tokens of a quote, which carry no loss."),
      key("context.recall.count", recall.count, integer(1, 4096), 1, "Quotes in a sample."),
      key("context.recall.weight", recall.weight, real_above(0), 1.0,
          "The loss weight of a quoted token after the cue."),
      key("context.recall.anchor", recall.anchor,
          choice<Anchor>(
              {{"random", Anchor::kRandom}, {"end", Anchor::kEnd}, {"next", Anchor::kNext}}),
          "random",
          "Where quotes sit: anywhere after the context, at the end of the window, or right after "
          "the context."),
      key("context.recall.end_prompt", recall.end_prompt, flag(), false,
          "Follow the quotes with an end prompt."),
      key("context.recall.pose", recall.pose, share(1), 0.0,
          "The share of samples whose context is split as by `pose`."),
      key("context.interleaved.documents", interleaved.documents, integer(2, 16), 2,
          "Documents in a sample."),
      key("context.interleaved.cuts", interleaved.cuts, integer(0, 16), 1,
          "Places at which each is cut."),
      key("context.interleaved.repeats", interleaved.repeats, integer(0, 4096), 3,
          "Spans from a document's first half that come again in its second."),
      key("context.interleaved.amplify", interleaved.amplify, flag(), true,
          "In training, the other documents draw as much attention as the rest of a full window "
          "would."),
      key("context.interleaved.plain", interleaved.plain, share(1), 0.0,
          "The share of samples that are as under `short` instead."),
      key("context.attention_groups", context.attention_groups, integer(1, 4096), 1,
          "In training, attention stays within so many groups of a sample, shifted by half a group "
          "for half the heads. LongLoRA has 4."),

      key("lora.rank", config.lora.rank, integer(0, 4096), 0,
          "Above 0, only the embedding, the norms and adapters of this rank on Q, K, V and O are "
          "trained."),
      key("lora.alpha", config.lora.alpha, real_above(0), 16.0,
          "An adapter is scaled by `alpha / rank`."),

      key("train.recipe", train.recipe,
          choice<Recipe>({{"none", Recipe::kNone}, {"recommended", Recipe::kRecommended}}), "none",
          "`recommended` replaces the defaults of the method, the budget and the rate with those "
          "that suit the model. It is the default when there is no config file."),
      key("train.objective", train.objective,
          choice<Objective>(
              {{"next_token", Objective::kNextToken}, {"distill", Objective::kDistill}}),
          "next_token",
          "`distill` minimises the KL divergence from the base model, which reads the text close "
          "up."),
      key("train.parameters", train.parameters,
          choice<TrainedParameters>(
              {{"all", TrainedParameters::kAll}, {"attention", TrainedParameters::kAttention}}),
          "all", "What trains. The rest has no gradient or optimizer state."),
      key("train.epochs", train.epochs, or_unset(real_above(0)), 1,
          "Passes over the corpus. Set one of `epochs`, `steps` and `tokens`."),
      key("train.steps", train.steps, or_unset(integer(1, int64_t{1} << 32)), unset,
          "Optimizer steps."),
      key("train.tokens", train.tokens, or_unset(integer(1)), unset,
          "Tokens to train on, rounded up to whole steps."),
      key("train.batch_size", train.batch_size, integer(1, kLargestBatch), 64,
          "Samples in an optimizer step, over all ranks."),
      key("train.micro_batch_size", train.micro_batch_size, or_auto(integer(1, kLargestBatch)),
          "auto", "The most samples in one forward pass. It changes the result only by rounding."),
      key("train.learning_rate", train.learning_rate, real_from(0), 2e-5, "AdamW's peak rate."),
      key("train.warmup_steps", train.warmup_steps, integer(0), 20,
          "Step k uses `learning_rate * min(1, k / warmup_steps)`."),
      key("train.schedule", train.schedule,
          choice<Schedule>({{"constant", Schedule::kConstant},
                            {"cosine", Schedule::kCosine},
                            {"linear", Schedule::kLinear}}),
          "constant", "After the warm-up. A decay would reach zero one step after the last."),
      key("train.weight_decay", train.weight_decay, real_from(0), 0.0,
          "Applies to matrices and embeddings, not to norms or biases."),
      key("train.max_grad_norm", train.max_grad_norm, real_from(0), 1.0,
          "Gradients are clipped to this norm. 0 turns clipping off."),
      key("train.precision", train.precision,
          or_auto(choice<Precision>(
              {{"fp32", Precision::kFp32}, {"bf16", Precision::kBf16}, {"fp8", Precision::kFp8}})),
          "auto",
          "Of weights and activations. `auto` is fp32 on the CPU and bf16 on a GPU. fp8 is bf16 "
          "with the blocks' products in fp8."),
      key("train.recompute", train.recompute, or_auto(block_count()), "auto",
          "Blocks that recompute their activations instead of keeping them. `auto` is as few as "
          "memory allows."),
      key("train.state", train.state, or_auto(state), "auto",
          "Of master weights, gradients and moments. bf16 rounds stochastically. `auto` is fp32 "
          "whenever that fits without offloading."),
      key("train.sharding", train.sharding,
          or_auto(choice<Sharding>(
              {{"gradients", Sharding::kGradients}, {"parameters", Sharding::kParameters}})),
          "auto",
          "Ranks always divide optimizer state and gradients; `parameters` divides the weights "
          "too."),
      key("train.reduce_every", train.reduce_every,
          or_auto(choice<ReduceEvery>(
              {{"step", ReduceEvery::kStep}, {"micro_batch", ReduceEvery::kMicroBatch}})),
          "auto",
          "When ranks add up their gradients. `step` sends less, and holds a whole fp32 gradient "
          "until then."),
      key("train.offload", train.offload, or_auto(flag()), "auto",
          "Keep AdamW's moments in host memory, where the same kernel updates them. `auto` does so "
          "where that makes a step faster."),
      key("train.from_scratch", train.from_scratch, flag(), false,
          "Start from random weights. `model` then needs only a config.json and a tokenizer."),
      key("train.overlap", train.overlap, flag(), true, "Communicate while computing."),
      key("train.profile", train.profile, flag(), false,
          "Time every operator in the second step, into `profile.json`."),
      key("train.timeout_seconds", train.timeout_seconds, integer(1, kLongestWait), 600,
          "A job of several ranks ends when one of them finishes no block for this long."),

      key("eval.enabled", config.eval.enabled, or_auto(flag()), "auto",
          "Measure loss and retrieval before and after training. `auto` does so on GPUs only."),
      key("eval.every_steps", config.eval.every_steps, integer(0), 0,
          "Also measure every so many steps; 0 does not."),
      key("eval.files", config.eval.files, or_unset(paths()), unset,
          "Held-out text, best of long documents. By default, `data.held_out`, or else text that "
          "the base writes."),
      key("eval.depths", config.eval.depths, integer(1, 101), 5,
          "Places in a prompt for which retrieval is reported."),
      key("eval.samples", config.eval.samples, integer(1, 10000), 4,
          "Prompts of up to 16 facts at each length, and texts for each loss."),
      key("eval.held_out_every", config.eval.held_out_every, integer(1), 50,
          "Steps between losses on `data.held_out`. One always follows the last step."),
      key("eval.held_out_samples", config.eval.held_out_samples, integer(1, 1 << 16), 64,
          "The most samples that such a loss is taken on."),

      key("checkpoint.every_steps", config.checkpoint.every_steps, integer(0), 100,
          "Steps between checkpoints. One always follows the last step; 0 saves only that."),
      key("checkpoint.keep", config.checkpoint.keep, integer(1), 2,
          "How many of the newest checkpoints are kept."),
      key("checkpoint.background", config.checkpoint.background, or_auto(flag()), "auto",
          "Copy the state to host memory, and train on while it is written. `auto` does so on GPUs "
          "whose host has room."),
      key("checkpoint.timeout_seconds", config.checkpoint.timeout_seconds, integer(1, kLongestWait),
          3600, "The same limit while a checkpoint is saved or weights are loaded."),
  };
}

}  // namespace endprompt::config
