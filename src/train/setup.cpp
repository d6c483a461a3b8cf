#include "train/setup.h"

#include <algorithm>

#include <spdlog/spdlog.h>

#include "endprompt/base/parallel.h"
#include "endprompt/base/text.h"
#include "endprompt/data/corpus_files.h"
#include "endprompt/data/stream.h"
#include "endprompt/eval/calibration.h"
#include "endprompt/eval/probe_text.h"
#include "endprompt/hf/query_gain.h"
#include "endprompt/infer/loaded_model.h"
#include "endprompt/ops/device.h"
#include "endprompt/plan/open_dataset.h"
#include "endprompt/plan/recipe.h"
#include "endprompt/plan/stored_run.h"
#include "endprompt/train/checkpointer.h"
#include "endprompt/train/initial_weights.h"
#include "train/cluster.h"

namespace endprompt {
namespace {

using distributed::Job;

/// For work that the other ranks wait for.
template <typename Produce>
auto with_all_cores(const Job& job, Produce produce) {
  if (job.alone()) return produce();
  const AllCores all_cores;
  return produce();
}

/// Rank 0 downloads or tokenizes; the others then find the result in the cache.
template <typename Produce>
auto leader_first(Job& job, Produce produce) {
  if (!job.leads()) job.exchange();
  auto result = with_all_cores(job, produce);
  if (job.leads()) job.exchange();
  return result;
}

std::optional<RunRecord> claim_folder(Job& job, const fs::path& root,
                                      std::optional<RunFolder>& folder) {
  const std::string stored = job.broadcast([&] {
    const auto& record = folder.emplace(root).stored();
    return record ? to_json(*record).dump() : "";
  });
  if (stored.empty()) return std::nullopt;
  return record_from_json(Json::parse(stored), RunPaths{root}.record());
}

/// Rank 0 searches, on the text that the run begins with.
hf::Bands shared_calibration(const RunSpec& spec, const Config::Banded& given, Job& job,
                             const infer::Placement& place, const StoredModel& base,
                             const Tokenizer& tokenizer, const Corpus& corpus) {
  place.require_room(spec.extended.window, "context.rope: calibrated");
  const Json found = Json::parse(job.broadcast([&] {
    return with_all_cores(job, [&] {
      const infer::LoadedModel model(*base_weights(spec, base), place);
      Tokens text;
      for (int64_t i = 0; i < corpus.samples() && std::ssize(text) < eval::calibration_tokens(spec);
           ++i)
        text.append_range(stream::unmarked(corpus.window(i)));
      const auto [headroom, low, high, gain] =
          eval::calibrate(spec, given, model.engine, tokenizer,
                          eval::frame_for(tokenizer, base.stop_tokens(tokenizer)), text);
      return Json{headroom, low, high, gain}.dump();
    });
  }));
  return {found[0], found[1], found[2], found[3]};
}

/// A run that began before an adapter came to lie beside its base, or was read, goes on without it.
StoredModel base_of(const Config& config, const std::optional<RunRecord>& stored) {
  const StoredModel base(config.model,
                         config.train.from_scratch ? hf::Need::kConfig : hf::Need::kWeights);
  if (config.train.recipe != Recipe::kNone && !config.train.from_scratch)
    base.weights();  // For the rate.
  const auto plain = stored ? base.without_adapter() : std::nullopt;
  const bool began_plain = plain && stored &&
                           WeightSample(plain->architecture(), *plain->weights()).fingerprint() ==
                               stored->model_fingerprint;
  return began_plain ? plain.value() : base;
}

void require_same_rope(const RunSpec& spec, const Checkpoint& checkpoint) {
  if (const hf::Rope began = hf::read_architecture(checkpoint.model_folder()).rope;
      began != spec.extended.rope) {
    throw InputError(
        "{}: holds another run: its RoPE is {}, and would now be {}; choose another output",
        spec.output, describe(began), describe(spec.extended.rope));
  }
}

std::optional<WeightSample> sample_before_training(const RunSpec& spec,
                                                   const std::optional<Checkpoint>& resume_point,
                                                   const hf::TensorSource* base) {
  if (resume_point && resume_point->has(StatePart::kStart))
    return WeightSample(spec.base, *resume_point->open(StatePart::kStart));
  if (base == nullptr) return std::nullopt;
  return WeightSample(spec.base, hf::WithQueryGain(*base, spec.base, spec.stretch.bands.gain));
}

void require_agreement(Job& job, const RunRecord& record) {
  RunRecord shared = record;
  shared.config.model = shared.config.output = "";
  shared.config.data.files = {};
  shared.config.data.cache_dir = shared.config.data.chat_date = shared.model_revision = "";
  const auto digests = job.exchange(Hasher().add(to_json(shared).dump()).digest());
  if (digests[job.rank()] != digests.front()) {
    throw InputError("rank {} has another config, device, model or corpus than rank 0", job.rank());
  }
}

void require_disk(const Setup& setup) {
  const Config::Checkpoint& settings = setup.spec.checkpoint;
  const int64_t every = settings.every_steps;
  const int64_t steps = setup.schedule.steps();
  if (!setup.folder || steps == setup.start.step) return;
  const int64_t saves = every == 0 ? 1 : ceil_div(steps, every) - setup.start.step / every;
  int64_t bytes = setup.execution.costs.checkpoint_bytes;
  for (const auto& [name, contents] : setup.model_files) bytes += std::ssize(contents);
  setup.folder->require_space(bytes, saves, settings.keep);
}

}  // namespace

Setup set_up(const Config& given, Job& job) {
  const c10::Device device = open_own_device(given.device, job);
  const Hardware hardware = shared_hardware(device, job);
  std::optional<RunFolder> folder;
  const std::optional<RunRecord> stored = claim_folder(job, given.output, folder);
  require_shared_folder(given.output, job);
  // A wrong path is refused before a model is downloaded.
  if (job.leads() && !stored) find_corpus_files(given.data.files, given.data);

  const StoredModel base = leader_first(job, [&] { return base_of(given, stored); });
  const Config wanted = completed_for(given, base);
  RunSpec spec = resolve_run(wanted, base.architecture(), stored, default_cache_folder());
  const Execution execution = plan_execution(spec, wanted, hardware, stored);
  if (stored) log_overruled_defaults(wanted, *stored);
  if (const auto choices = recipe_choices(given, wanted); !stored && !choices.empty())
    spdlog::info("the recommended recipe sets {}", join(choices, ", "));

  auto weights = leader_first(job, [&] { return base_weights(spec, base); });
  Tokenizer tokenizer = leader_first(job, [&] { return base.tokenizer(spec.tokenizer_options()); });
  Dataset dataset = leader_first(job, [&] { return open_dataset(spec, tokenizer); });
  if (spec.awaits_calibration) {
    spec = with_bands(
        spec, shared_calibration(spec, wanted.context.banded, job, {spec.base, device, {}}, base,
                                 tokenizer, dataset.text()));
  }

  RunRecord record{.config = resolved_config(spec, execution),
                   .model_revision = base.revision(),
                   .model_fingerprint = WeightSample(spec.base, *weights).fingerprint(),
                   .corpus_fingerprint = dataset.fingerprint(),
                   .ranks = hardware.ranks,
                   .memory_bytes = hardware.memory_bytes};
  const std::string base_now = record.model_fingerprint;
  // A run that is the base may have trained on. This one's checkpoints hold all that it needs.
  if (stored && base.follows_a_run() && stored->config.model == spec.model)
    record.model_fingerprint = stored->model_fingerprint;
  if (stored) require_same_inputs(*stored, record);
  require_agreement(job, record);

  std::optional<Checkpoint> resume_point = find_resume_point(job, {spec.output});
  if (resume_point) require_same_rope(spec, *resume_point);
  if (!resume_point) record.model_fingerprint = base_now;
  if (record.model_fingerprint != base_now) weights.reset();
  const Progress start = resume_point ? resume_point->progress() : Progress{};
  const StepSchedule schedule = spec.schedule(dataset.samples_per_epoch(), start);
  record.steps = schedule.steps();
  if (stored) {
    const StepSchedule before(spec.optimizer, budget_of(stored->config.train),
                              spec.data.sequence_length, dataset.samples_per_epoch(), start);
    const int64_t asked = record.steps > start.step
                              ? record.steps
                              : spec.schedule(dataset.samples_per_epoch()).steps();
    require_budget_kept(wanted, asked, std::max(stored->steps, before.steps()), start.step);
  }

  std::optional<Evaluator> evaluator;
  if (execution.memory.evaluates) {
    eval::Probe probe =
        leader_first(job, [&] { return eval::probe_for_run(spec, tokenizer, dataset); });
    probe.frame = eval::frame_for(tokenizer, base.stop_tokens(tokenizer));
    evaluator.emplace(std::move(probe), std::move(tokenizer), RunPaths{spec.output},
                      record.model_fingerprint);
  }
  std::optional<WeightSample> before_training =
      sample_before_training(spec, resume_point, weights.get());
  Setup setup{.spec = spec,
              .execution = execution,
              .record = record,
              .device = device,
              .folder = std::move(folder),
              .base_weights = std::move(weights),
              .before_training = std::move(before_training),
              .model_files = hf::read_model_files(base.description(), spec.extended),
              .dataset = std::move(dataset),
              .resume_point = std::move(resume_point),
              .start = start,
              .schedule = schedule,
              .evaluator = std::move(evaluator)};
  require_disk(setup);
  return setup;
}

}  // namespace endprompt
