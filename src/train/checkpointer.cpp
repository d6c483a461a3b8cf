#include "endprompt/train/checkpointer.h"

#include <algorithm>
#include <ranges>

#include <spdlog/spdlog.h>

#include "endprompt/base/parallel.h"
#include "endprompt/ops/buffers.h"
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

const Checkpointer::Shards& Checkpointer::snapshot_of(const Shards& state) {
  snapshot_.resize(state.size());
  for (auto [copies, shards, part] : std::views::zip(snapshot_, state, state_.parts())) {
    if (part == StatePart::kFrozen && !copies.empty()) continue;
    copies.resize(shards.size());
    for (auto [copy, shard] : std::views::zip(copies, shards)) {
      if (!copy.defined()) copy = ops::empty(shard.sizes(), shard.scalar_type());
      copy.copy_(shard);
    }
  }
  return snapshot_;
}

void Checkpointer::begin(const fs::path& destination, const Progress& progress, bool background) {
  progress_ = progress;
  const fs::path folder =
      job_.broadcast([&] { return staged_.emplace(destination).path().string(); });
  const std::vector<StatePart> parts = state_.parts();
  Shards shards;
  for (const StatePart part : parts) shards.push_back(state_.shards(part));
  if (background) shards = snapshot_of(shards);

  const auto write = [&state = state_, parts, shards, folder] {
    std::vector<Checksums> written(parts.size());
    parallel_tasks(std::ssize(parts),
                   [&](int64_t i) { written[i] = state.save(parts[i], shards[i], folder); });
    return Checksums(std::from_range, written | std::views::join);
  };
  files_ = std::async(background ? std::launch::async : std::launch::deferred, write);
}

bool Checkpointer::writing() const {
  return pending() && files_.wait_for(std::chrono::seconds(0)) == std::future_status::timeout;
}

void Checkpointer::publish() {
  // A failure is shared before it is thrown, so that rank 0 gets to clear away what was staged.
  Json report;
  try {
    report = files_.get();
  } catch (const std::exception& error) {
    report = first_line_of(error);
  }
  job_.progress();
  Checksums files;
  for (const std::string& text : job_.exchange(report.dump())) {
    const Json theirs = Json::parse(text);
    if (theirs.is_string()) {
      staged_.reset();
      job_.exchange();
      throw std::runtime_error(theirs.get<std::string>());
    }
    files.merge(theirs.get<Checksums>());
  }

  if (staged_) {
    const auto& [record, model_files, before_training] = description_;
    const fs::path folder = staged_->path();
    hf::write_model_files(model_files, folder / Checkpoint::kModelFolder);
    for (const auto& [name, contents] : model_files) {
      files[fs::path(Checkpoint::kModelFolder) / name] = Hasher().add(contents).digest();
    }
    if (before_training) files.merge(before_training->save(folder));
    write_manifest(folder, progress_, to_json(record), files);
    staged_->publish();
    staged_.reset();
  }
  job_.exchange();
}

}  // namespace endprompt
