#include "endprompt/train/trainer.h"

#include <format>
#include <future>

#include <spdlog/spdlog.h>
#include <spdlog/stopwatch.h>

#include "endprompt/base/signals.h"
#include "endprompt/base/text.h"
#include "endprompt/ops/device.h"
#include "endprompt/ops/self_check.h"
#include "endprompt/train/accumulation.h"
#include "endprompt/train/checkpointer.h"
#include "endprompt/train/initial_weights.h"
#include "endprompt/train/optimizer.h"
#include "train/reporter.h"
#include "train/setup.h"

namespace endprompt {
namespace {

constexpr int kMostSkippedInARow = 5;

class Trainer {
 public:
  Trainer(Setup& setup, distributed::Group& group)
      : setup_(setup),
        spec_(setup.spec),
        runtime_(setup.execution.runtime),
        group_(group),
        job_(group.job()),
        state_(hf::training_layout(spec_.extended, spec_.trainable), setup.execution.memory, group),
        base_(spec_.base, setup.device, 1 / spec_.stretch.bands.gain),
        accumulator_(spec_, setup.execution.memory, objective(), state_),
        held_out_(setup.dataset.held_out(spec_.probes.held_out_samples)),
        checkpointer_(job_, state_, {setup.record, setup.model_files, setup.before_training}),
        progress_(setup.start),
        newest_save_{setup.start.step},
        saved_step_(setup.start.step),
        good_step_(setup.start.step) {}

  Outcome run() {
    if (setup_.resume_point) spdlog::info("resuming after step {}", progress_.step);
    load(/*from_the_base=*/!setup_.resume_point);
    if (!job_.alone() && runtime_.overlap) accumulator_.check_overlap(setup_.dataset.sample(0));
    note_stop_signals();
    job_.exchange();  // Nothing is written until every rank would stop in good order.
    if (setup_.folder) setup_.folder->begin(setup_.record, progress_.step);
    try {
      return loop();
    } catch (const std::exception& error) {
      if (job_.alone()) finish_saving();  // Several ranks could no longer agree on it.
      throw std::runtime_error(std::format("{}; stopped at step {}, with the first {} saved",
                                           first_line_of(error), progress_.step, saved_step_));
    }
  }

 private:
  struct Save {
    int64_t step;
    bool prunes = false;
    double paused_seconds = 0;
  };

  struct AnyRank {
    bool must_stop;
    bool is_writing;
  };

  MakeLoss objective() {
    if (!spec_.distills()) return next_token_loss;
    return [this](const Batch& batch, c10::Device /*device*/) {
      return distillation_loss({base_, state_.frozen(), setup_.dataset.settings().bos}, batch);
    };
  }

  void limit_steps() { job_.limit_stalls(runtime_.timeout_seconds, "train.timeout_seconds"); }
  void limit_io() {
    job_.limit_stalls(spec_.checkpoint.timeout_seconds, "checkpoint.timeout_seconds");
  }

  void load(bool from_the_base) {
    limit_io();
    if (from_the_base) {
      load_initial_weights(state_, spec_, *setup_.base_weights,
                           setup_.dataset.settings().end_prompts);
    } else {
      for (const StatePart part : state_.parts())
        state_.load(part, *setup_.resume_point.value().open(part));
    }
    job_.exchange();
    limit_steps();
  }

  /// A resumed run measures its base again if it now has other text to measure on.
  void evaluate_the_base() {
    if (!setup_.evaluator) return;
    setup_.evaluator->begin(job_);
    if (!setup_.base_weights || setup_.evaluator->has_measured(job_, 0)) return;
    if (setup_.resume_point) load(/*from_the_base=*/true);
    evaluate(base_, 0);
    if (setup_.resume_point) load(/*from_the_base=*/false);
  }

  Outcome loop() {
    const int64_t last_step = setup_.schedule.steps();
    const int64_t every = spec_.checkpoint.every_steps;
    evaluate_the_base();

    Reporter reporter(last_step, setup_.execution.costs.flops_per_token);
    int skipped_in_a_row = 0;
    while (progress_.step < last_step) {
      StepMetrics metrics = step();
      const auto [stop, writing] = poll_ranks(metrics.peak_memory_bytes);
      const bool last = progress_.step == last_step;
      if (!held_out_.empty() && (last || progress_.step % spec_.probes.held_out_every == 0)) {
        metrics.held_out_loss = accumulator_.loss_on(held_out_);
      }
      if (setup_.folder) setup_.folder->append_metrics(reporter.report(metrics));

      if (!writing || stop) finish_saving();

      skipped_in_a_row = metrics.skipped ? skipped_in_a_row + 1 : 0;
      if (skipped_in_a_row == kMostSkippedInARow || (last && progress_.updates == 0)) {
        finish_saving();
        throw std::runtime_error(
            std::format("the loss or gradient was not finite for {} steps in a row; {}",
                        skipped_in_a_row, last_good_step()));
      }
      const bool due = every > 0 && progress_.step / every > newest_save_.step / every;
      if (last || ((due || stop) && !metrics.skipped))
        save(/*prunes=*/!metrics.skipped,
             /*background=*/!last && !stop && setup_.execution.snapshot_bytes > 0);
      if (stop && !last) {
        spdlog::info("stopped by a signal, with the first {} steps saved; the same command resumes",
                     saved_step_);
        return Outcome::kStopped;
      }
      if (const int64_t period = spec_.probes.every_steps;
          period > 0 && progress_.step % period == 0 && !last) {
        evaluate({spec_.extended, setup_.device}, progress_.step);
      }
    }
    evaluate({spec_.extended, setup_.device}, last_step);
    if (setup_.evaluator && job_.leads())
      setup_.evaluator->log_outcome(last_step, spec_.base.reach());
    return Outcome::kFinished;
  }

  /// A step's loss is of the weights that the step before it left.
  std::string last_good_step() const { return std::format("the last good step is {}", good_step_); }

  /// Reads samples on another thread, so that a slow disk does not hold up the device.
  std::future<std::vector<Sample>> fetch(Range indices) const {
    return std::async(std::launch::async, [&dataset = setup_.dataset, indices] {
      std::vector<Sample> batch;
      for (int64_t index = indices.begin; index < indices.end; ++index)
        batch.push_back(dataset.sample(index));
      return batch;
    });
  }

  StepMetrics step() {
    const Range indices = setup_.schedule.batch_from(progress_.samples);
    const std::vector<Sample> batch =
        (upcoming_.valid() ? std::move(upcoming_) : fetch(indices)).get();
    upcoming_ = fetch(setup_.schedule.batch_from(indices.end));
    const double rate = setup_.schedule.learning_rate(progress_.step + 1);

    std::optional<ops::Profile> profile;  // The first step would show only the warming up.
    if (runtime_.profile && progress_.step == setup_.start.step + 1) profile.emplace(setup_.device);
    const at::Tensor loss = accumulator_.accumulate(batch, progress_.step);
    const StepResult result = optimizer_step(state_, loss, spec_, progress_, rate);
    if (profile && job_.leads()) report_profile(*profile, paths_.root / "profile.json");
    if (result.applied) {
      good_step_ = progress_.step;
      good_sample_ = batch.front();
    }
    progress_ = {progress_.step + 1, indices.end, progress_.updates + (result.applied ? 1 : 0)};
    const int64_t length = spec_.data.sequence_length;
    int64_t tokens = 0;
    for (const Sample& sample : batch) tokens += std::ssize(sample.input_ids);
    return {progress_.step,
            result.loss,
            result.gradient_norm,
            rate,
            tokens,
            indices.end * length,
            ops::peak_memory_bytes(setup_.device),
            !result.applied};
  }

  /// Also raises `peak_memory` to the highest of any rank.
  AnyRank poll_ranks(int64_t& peak_memory) {
    const std::vector<int64_t> highest =
        group_.max({peak_memory, stop_was_requested() ? 1 : 0, checkpointer_.writing() ? 1 : 0});
    peak_memory = highest[0];
    return {highest[1] != 0, highest[2] != 0};
  }

  void evaluate(const Decoder& decoder, int64_t step) {
    if (!setup_.evaluator) return;
    finish_saving();  // A failure here must not cost the checkpoint.
    setup_.evaluator->measure({decoder, state_, ops::dtype_of(setup_.execution.memory.precision)},
                              group_, step);
  }

  /// Nothing has yet been computed with the newest weights, and broken ones must not push a good
  /// checkpoint out.
  void require_usable_weights() {
    const Sample sample =
        good_sample_ ? *good_sample_ : setup_.dataset.sample(progress_.samples - 1);
    if (!std::isfinite(accumulator_.loss_on({&sample, 1})))
      throw std::runtime_error("the weights give a loss that is not finite; " + last_good_step());
  }

  void save(bool prunes, bool background) {
    finish_saving();
    require_usable_weights();
    limit_io();
    const spdlog::stopwatch stopwatch;
    if (setup_.folder) setup_.folder->sync_metrics();
    checkpointer_.begin(paths_.checkpoint(progress_.step), progress_, background);
    newest_save_ = {progress_.step, prunes, stopwatch.elapsed().count()};
    job_.exchange();
    limit_steps();
    if (!background) finish_saving();
  }

  void finish_saving() {
    if (!checkpointer_.pending()) return;
    limit_io();
    const spdlog::stopwatch stopwatch;
    checkpointer_.publish();
    saved_step_ = newest_save_.step;
    spdlog::info("saved {} in {:.2f} s", paths_.checkpoint(saved_step_).string(),
                 newest_save_.paused_seconds + stopwatch.elapsed().count());
    if (setup_.folder && newest_save_.prunes)
      setup_.folder->prune_checkpoints(spec_.checkpoint.keep);
    job_.exchange();
    limit_steps();
  }

  Setup& setup_;
  const RunSpec& spec_;
  const Config::Runtime& runtime_;
  RunPaths paths_{spec_.output};
  distributed::Group& group_;
  distributed::Job& job_;
  TrainingState state_;
  // The weights were loaded with the query gain in them. This decoder divides it out again and has
  // the base's RoPE, so over untrained weights it is the base model.
  Decoder base_;
  GradientAccumulator accumulator_;
  std::vector<Sample> held_out_;
  Checkpointer checkpointer_;
  Progress progress_;
  Save newest_save_;  // It may not be published yet.
  int64_t saved_step_;
  int64_t good_step_;
  std::optional<Sample> good_sample_;  // One that gave a finite loss.
  std::future<std::vector<Sample>> upcoming_;
};

void log_plan(const Setup& setup) {
  const RunSpec& spec = setup.spec;
  const auto& [hardware, plan, costs, runtime, snapshot_bytes, evaluation_left_out] =
      setup.execution;
  spdlog::info("training {} for a window of {} tokens with RoPE {}", spec.model,
               spec.extended.window, describe(spec.extended.rope));
  if (spec.base.sliding_windows != spec.extended.sliding_windows)
    spdlog::info("the sliding window of {} is turned off, in training and in the export",
                 std::ranges::max(spec.base.sliding_windows));
  spdlog::info("{} steps of {} x {} tokens on {} x {}", setup.schedule.steps(),
               spec.optimizer.batch_size, spec.data.sequence_length, hardware.ranks,
               ops::describe(setup.device));
  if (setup.schedule.steps() < spec.optimizer.warmup_steps) {
    spdlog::warn("the run ends within its {} steps of warm-up (train.warmup_steps)",
                 spec.optimizer.warmup_steps);
  }
  if (evaluation_left_out) spdlog::info(kEvaluationLeftOut);
  spdlog::info("plan: {}; about {}", describe(plan, hardware.ranks),
               format_bytes(costs.memory.total()));
}

Outcome train_as(const Config& config, distributed::Job& job) {
  Setup setup = set_up(config, job);
  // A job that was killed during its last evaluation has that still to do.
  const bool evaluated = !setup.evaluator || setup.evaluator->has_measured(job, setup.start.step);
  if (setup.start.step == setup.schedule.steps() && evaluated) {
    spdlog::info("{} has finished its {} steps; raise the budget to go on", config.output,
                 setup.start.step);
    if (setup.folder) setup.folder->prune_checkpoints(setup.spec.checkpoint.keep);
    return Outcome::kFinished;
  }
  log_plan(setup);
  job.limit_stalls(setup.spec.checkpoint.timeout_seconds, "checkpoint.timeout_seconds");
  if (setup.device.is_cuda()) {
    const hf::Architecture& model = setup.spec.extended;
    ops::require_sound_operators(setup.device, setup.execution.memory.precision,
                                 {{{1, setup.spec.data.sequence_length, model.heads, model.kv_heads,
                                    model.head_dim, model.hidden_size, model.vocab_size},
                                   model.intermediate_size}});
  }
  distributed::Group group(job, setup.device);
  group.set_overlap(setup.execution.runtime.overlap);
  const Outcome outcome = Trainer(setup, group).run();
  group.close();
  if (outcome == Outcome::kFinished)
    spdlog::info("done; next: endprompt export {} --out DIR", config.output);
  return outcome;
}

}  // namespace

Outcome train(const Config& config, const distributed::World& world) {
  Outcome outcome{};
  distributed::Job::run(world, config.train.timeout_seconds,
                        [&](distributed::Job& job) { outcome = train_as(config, job); });
  return outcome;
}

}  // namespace endprompt
