#include "endprompt/train/checkpointer.h"

#include <algorithm>

#include <spdlog/spdlog.h>

#include "endprompt/base/parallel.h"
#include "endprompt/train/training_state.h"

namespace endprompt {

std::optional<Checkpoint> find_resume_point(distributed::Job& job, const RunPaths& run) {
  while (true) {
    const fs::path newest = job.broadcast([&] {
      const auto all = run.checkpoints_newest_first();
      return all.empty() ? "" : all.front().string();
    });
    if (newest.empty()) return std::nullopt;
    if (!fs::exists(newest)) {
      throw InputError("output: rank {} cannot see {}; all nodes must share the folder", job.rank(),
                       newest.string());
    }
    std::string fault;
    try {
      Checkpoint(newest).verify(job.rank(), job.size());
    } catch (const DamagedCheckpoint& error) {
      fault = error.what();
    }
    fault = std::ranges::max(job.exchange(fault));
    if (fault.empty()) return Checkpoint(newest);
    if (job.leads()) {
      spdlog::warn("{}; the checkpoint is set aside as {}, and its steps will be repeated", fault,
                   RunFolder::set_aside(newest).filename().string());
    }
  }
}

void save_checkpoint(distributed::Job& job, const fs::path& destination, const TrainingState& state,
                     const Progress& progress, const RunRecord& record,
                     const hf::ModelFiles& model_files,
                     const std::optional<WeightSample>& before_training) {
  std::optional<StagedFolder> staged;
  const fs::path folder =
      job.broadcast([&] { return staged.emplace(destination).path().string(); });

  // A failure is shared before it is thrown, so that rank 0 gets to clear away what was staged.
  Json report;
  try {
    const std::vector<StatePart> parts = state.parts();
    std::vector<Checksums> written(parts.size());
    parallel_tasks(std::ssize(parts),
                   [&](int64_t i) { written[i] = state.save(parts[i], folder); });
    for (const Checksums& file : written) report.update(file);
  } catch (const std::exception& error) {
    report = first_line_of(error);
  }
  job.progress();
  Checksums files;
  for (const std::string& text : job.exchange(report.dump())) {
    const Json theirs = Json::parse(text);
    if (theirs.is_string()) {
      staged.reset();
      job.exchange();
      throw std::runtime_error(theirs.get<std::string>());
    }
    files.merge(theirs.get<Checksums>());
  }

  if (staged) {
    hf::write_model_files(model_files, folder / Checkpoint::kModelFolder);
    for (const auto& [name, contents] : model_files) {
      files[fs::path(Checkpoint::kModelFolder) / name] = Hasher().add(contents).digest();
    }
    if (before_training) files.merge(before_training->save(folder));
    write_manifest(folder, progress, to_json(record), files);
    staged->publish();
  }
  job.exchange();
}

}  // namespace endprompt
