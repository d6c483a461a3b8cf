#include "train/setup.h"

#include <algorithm>

#include <spdlog/spdlog.h>

#include "endprompt/base/parallel.h"
#include "endprompt/data/corpus_files.h"
#include "endprompt/ops/device.h"
#include "endprompt/train/checkpointer.h"
#include "endprompt/train/evaluator.h"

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

c10::Device open_own_device(Config& config, const Job& job) {
  const ops::GpuCensus gpus = ops::count_gpus();
  const DeviceKind kind = ops::choose_device(config.device, gpus);
  config.device = kind;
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
Hardware survey(DeviceKind kind, c10::Device device, Job& job) {
  const int64_t own =
      ops::total_memory_bytes(device) / (device.is_cpu() ? job.ranks_per_node() : 1);
  Hardware hardware{kind, job.size(), job.ranks_per_node(), own};
  for (const std::string& theirs : job.exchange(std::to_string(own))) {
    hardware.memory_bytes = std::min<int64_t>(hardware.memory_bytes, std::stoll(theirs));
  }
  return hardware;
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
  const Config& config = setup.record.config;
  const int64_t every = config.checkpoint.every_steps;
  const int64_t steps = setup.budget.steps();
  if (!setup.folder || steps == setup.start.step) return;
  const int64_t saves = every == 0 ? 1 : ceil_div(steps, every) - setup.start.step / every;
  int64_t bytes = setup.planner.checkpoint_bytes(MemoryPlan::of(config.train));
  for (const auto& [name, contents] : setup.model_files) bytes += std::ssize(contents);
  setup.folder->require_space(bytes, saves, config.checkpoint.keep);
}

}  // namespace

Setup set_up(const Config& wanted, Job& job) {
  RunRecord record{wanted};
  Config& config = record.config;
  const c10::Device device = open_own_device(config, job);
  if (config.train.precision && !ops::supports(device, *config.train.precision)) {
    throw InputError("train.precision: fp8 needs compute capability 8.9, and this is {}",
                     ops::describe(device));
  }
  const Hardware hardware = survey(config.device.value(), device, job);
  record.ranks = hardware.ranks;
  record.memory_bytes = hardware.memory_bytes;
  std::optional<RunFolder> folder;
  const std::optional<RunRecord> stored = claim_folder(job, config.output, folder);
  find_corpus_files(config.data.files);
  config.data.cache_dir = cache_folder(config.data);

  const StoredModel base = leader_first(job, [&] { return StoredModel(config.model); });
  const hf::Architecture model = extend(base.architecture(), config);
  Planner planner(model, config, hardware);
  if (stored) {
    adopt_plan(*stored, record);
    if (!config.data.waves) config.data.waves = stored->config.data.waves;
    require_same_settings(*stored, record);
  }
  planner.resolve(config);

  auto [weights, dataset] = leader_first(job, [&] {
    auto tensors = initial_weights(config, base);
    return std::pair(std::move(tensors), open_dataset(config, base));
  });
  const hf::ModelFolder files = base.folder();
  record.model_revision = files.revision;
  record.model_fingerprint = fingerprint(base.architecture(), *weights);
  record.corpus_fingerprint = dataset.fingerprint();
  if (stored) require_same_inputs(*stored, record);
  require_agreement(job, record);

  std::optional<Checkpoint> resume_point = find_resume_point(job, {config.output});
  const Progress start = resume_point ? resume_point->progress() : Progress{};
  const Budget budget(config, dataset.samples_per_epoch(), start);
  Setup setup{record,
              device,
              model,
              planner,
              std::move(folder),
              std::move(dataset),
              std::move(weights),
              hf::read_model_files(files.path, model),
              std::move(resume_point),
              start,
              budget,
              base};
  if (config.eval.enabled == true) {
    setup.probe = leader_first(
        job, [&] { return probe_for_run(config, base, setup.dataset, budget.samples()); });
  }
  require_disk(setup);
  if (const int64_t window = base.architecture().sliding_window; window > 0) {
    spdlog::info("the sliding window of {} is turned off, in training and in the export", window);
  }
  return setup;
}

}  // namespace endprompt
