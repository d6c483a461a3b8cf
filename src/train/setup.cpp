#include "train/setup.h"

#include <algorithm>

#include "endprompt/base/parallel.h"
#include "endprompt/data/corpus_files.h"
#include "endprompt/data/stream.h"
#include "endprompt/eval/calibration.h"
#include "endprompt/eval/probe_text.h"
#include "endprompt/infer/loaded_model.h"
#include "endprompt/ops/device.h"
#include "endprompt/plan/open_dataset.h"
#include "endprompt/plan/stored_run.h"
#include "endprompt/train/checkpointer.h"
#include "endprompt/train/initial_weights.h"

namespace endprompt {
namespace {

using distributed::Job;

/// Rank 0 downloads or tokenizes with every core; the others then find the result in the cache.
template <typename Produce>
auto leader_first(Job& job, Produce produce) {
  if (job.alone()) return produce();
  if (!job.leads()) job.exchange();
  const AllCores all_cores;
  auto result = produce();
  if (job.leads()) job.exchange();
  return result;
}

c10::Device open_own_device(Auto<DeviceKind> wanted, const Job& job) {
  const ops::VisibleGpus gpus = ops::visible_gpus();
  const DeviceKind kind = ops::choose_device(wanted, gpus);
  const distributed::World& world = job.world();
  // A scheduler may show each rank only its own GPU.
  const bool shared = (gpus.usable == 1 && !world.own_launcher) ||
                      distributed::forced_backend() == distributed::Backend::kGloo;
  const int index = shared ? world.local_rank % std::max(1, gpus.usable) : world.local_rank;
  if (kind == DeviceKind::kCuda && index >= gpus.usable) {
    throw InputError("--nproc: more ranks on this node than its {} GPUs", gpus.usable);
  }
  return ops::open_device(kind, index);
}

/// All ranks must make the same plan, so it goes by the smallest of them.
Hardware shared_hardware(c10::Device device, Job& job) {
  const auto least = [&](int64_t own) {
    for (const std::string& theirs : job.exchange(std::to_string(own)))
      own = std::min<int64_t>(own, std::stoll(theirs));
    return own;
  };
  const int64_t host = least(ops::total_memory_bytes(c10::kCPU) / job.ranks_per_node());
  if (device.is_cpu()) return {DeviceKind::kCpu, job.size(), job.ranks_per_node(), host};
  return {DeviceKind::kCuda,
          job.size(),
          job.ranks_per_node(),
          least(ops::total_memory_bytes(device)),
          ops::supports(device, Precision::kFp8),
          host};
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
                             const Dataset& dataset) {
  place.require_room(spec.extended.window, "context.rope: calibrated");
  const Json found = Json::parse(job.broadcast([&] {
    std::optional<AllCores> all_cores;
    if (!job.alone()) all_cores.emplace();
    const infer::LoadedModel model(*base_weights(spec, base), place);
    const Corpus& corpus = dataset.sources().front().corpus;
    Tokens text;
    for (int64_t i = 0; i < corpus.samples() && std::ssize(text) < eval::calibration_tokens(spec);
         ++i)
      text.append_range(stream::unmarked(corpus.window(i)));
    const auto [headroom, low, high, gain] =
        eval::calibrate(spec, given, model.engine, base.tokenizer(), text);
    return Json{headroom, low, high, gain}.dump();
  }));
  return {found[0], found[1], found[2], found[3]};
}

void require_agreement(Job& job, const RunRecord& record) {
  RunRecord shared = record;
  shared.config.model = shared.config.output = "";
  shared.config.data.files = {};
  shared.config.data.cache_dir = shared.model_revision = "";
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

Setup set_up(const Config& wanted, Job& job) {
  const c10::Device device = open_own_device(wanted.device, job);
  const Hardware hardware = shared_hardware(device, job);
  std::optional<RunFolder> folder;
  const std::optional<RunRecord> stored = claim_folder(job, wanted.output, folder);
  find_corpus_files(wanted.data.files);  // A wrong path is refused before a model is downloaded.

  const StoredModel base = leader_first(job, [&] { return StoredModel(wanted.model); });
  RunSpec spec = resolve_run(wanted, base.architecture(), stored, default_cache_folder());
  const Execution execution = plan_execution(spec, wanted, hardware, stored);
  if (stored) log_overruled_defaults(wanted, *stored);

  auto weights = leader_first(job, [&] { return base_weights(spec, base); });
  Dataset dataset = leader_first(job, [&] { return open_dataset(spec, base.tokenizer()); });
  if (spec.awaits_calibration)
    spec = with_bands(spec, shared_calibration(spec, wanted.context.banded, job,
                                               {spec.base, device, {}}, base, dataset));
  const hf::ModelFolder files = base.folder();
  const RunRecord record{.config = resolved_config(spec, execution),
                         .model_revision = files.revision,
                         .model_fingerprint = fingerprint(spec.base, *weights),
                         .corpus_fingerprint = dataset.fingerprint(),
                         .ranks = hardware.ranks,
                         .memory_bytes = hardware.memory_bytes};
  if (stored) require_same_inputs(*stored, record);
  require_agreement(job, record);

  std::optional<Checkpoint> resume_point = find_resume_point(job, {spec.output});
  const Progress start = resume_point ? resume_point->progress() : Progress{};
  const StepSchedule schedule = spec.schedule(dataset.samples_per_epoch(), start);
  std::optional<eval::Probe> probe;
  if (execution.memory.evaluates) {
    probe = leader_first(job, [&] {
      return eval::probe_for_run(spec, base.tokenizer(), dataset, schedule.samples());
    });
  }
  Setup setup{.spec = spec,
              .execution = execution,
              .record = record,
              .device = device,
              .folder = std::move(folder),
              .base = base,
              .base_weights = std::move(weights),
              .model_files = hf::read_model_files(files.path, spec.extended),
              .dataset = std::move(dataset),
              .resume_point = std::move(resume_point),
              .start = start,
              .schedule = schedule,
              .probe = std::move(probe)};
  require_disk(setup);
  return setup;
}

}  // namespace endprompt
