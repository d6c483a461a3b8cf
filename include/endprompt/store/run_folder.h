#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "endprompt/base/file.h"
#include "endprompt/store/event_file.h"
#include "endprompt/store/run_record.h"

namespace endprompt {

/// The paths within a run folder, and what can be read from it without owning it.
struct RunPaths {
  fs::path root;

  fs::path record() const { return root / "run.json"; }
  fs::path config() const { return root / "config.json"; }
  fs::path metrics() const { return root / "metrics.jsonl"; }
  fs::path checkpoints() const { return root / "checkpoints"; }
  fs::path checkpoint(int64_t step) const;
  /// What the evaluations beside it were made with.
  fs::path probe() const { return root / "eval" / "probe.json"; }
  /// Without its extension.
  fs::path evaluation(int64_t step) const;

  std::vector<fs::path> checkpoints_newest_first() const;
  /// The run that is there, unless it never finished a step.
  std::optional<RunRecord> stored_run() const;
};

/// A run folder that this job has to itself. One rank holds it.
class RunFolder {
 public:
  /// Locks the folder if it exists, and creates nothing.
  explicit RunFolder(const fs::path& root);

  const std::optional<RunRecord>& stored() const { return stored_; }

  /// Clears away what a killed save left, and refuses if the disk cannot take `saves` more
  /// checkpoints when `keep` of them stay.
  void require_space(int64_t checkpoint_bytes, int64_t saves, int64_t keep) const;

  /// Stores the record, and cuts the metrics back to `step`, from which training goes on.
  void begin(const RunRecord& record, int64_t step);
  void append_metrics(const nlohmann::ordered_json& line);
  /// Call before a checkpoint is published, so that a crash cannot keep it and lose its metrics.
  void sync_metrics();

  void prune_checkpoints(int64_t keep) const;
  /// Renames a damaged checkpoint so that it is no longer found. Nothing is deleted.
  static fs::path set_aside(const fs::path& checkpoint);

 private:
  void lock_and_read();
  void remove_leftovers() const;

  RunPaths paths_;
  std::optional<LockFile> lock_;
  std::optional<RunRecord> stored_;
  std::optional<File> metrics_;
  std::optional<EventFile> events_;
};

}  // namespace endprompt
