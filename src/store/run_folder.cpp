#include "endprompt/store/run_folder.h"

#include <algorithm>
#include <format>
#include <map>
#include <regex>
#include <sstream>

#include "endprompt/base/text.h"

namespace endprompt {
namespace {

/// The whole lines of the steps up to `last_step`.
std::string metrics_up_to(const fs::path& file, int64_t last_step) {
  std::string kept;
  std::istringstream lines(fs::exists(file) ? read_file(file) : "");
  for (std::string line; std::getline(lines, line);) {
    const Json metrics = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (metrics.is_object() && metrics.value("step", Json()) <= last_step) kept += line + '\n';
  }
  return kept;
}

}  // namespace

fs::path RunPaths::checkpoint(int64_t step) const {
  return checkpoints() / std::format("step-{:08}", step);
}

fs::path RunPaths::evaluation(int64_t step) const {
  return root / "eval" / checkpoint(step).filename();
}

std::vector<fs::path> RunPaths::checkpoints_newest_first() const {
  const std::regex pattern(R"(step-(\d{8,18}))");
  std::map<int64_t, fs::path, std::greater<>> by_step;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(checkpoints(), absent)) {
    const std::string name = entry.path().filename();
    if (std::smatch step; std::regex_match(name, step, pattern))
      by_step[std::stoll(step[1])] = entry;
  }
  std::vector<fs::path> found;
  found.reserve(by_step.size());
  for (const auto& [step, path] : by_step) found.push_back(path);
  return found;
}

std::optional<RunRecord> RunPaths::stored_run() const {
  if (!fs::exists(record())) return std::nullopt;
  const bool has_metrics = fs::exists(metrics()) && !fs::is_empty(metrics());
  if (!has_metrics && checkpoints_newest_first().empty()) return std::nullopt;
  return record_from_json(read_json(record()), record());
}

RunFolder::RunFolder(const fs::path& root) : paths_{root} {
  if (fs::is_directory(root)) {
    lock_and_read();
  } else if (fs::exists(root)) {
    throw InputError("output: {} is a file, not a folder", root.string());
  }
}

void RunFolder::lock_and_read() {
  lock_.emplace(LockFile::take(paths_.root / ".lock", paths_.root));
  if (!fs::exists(paths_.record())) {
    for (const fs::path& path : {paths_.config(), paths_.metrics(), paths_.checkpoints()}) {
      if (fs::exists(path)) {
        throw InputError(
            "output: {} already exists, and is not part of a run; choose another folder",
            path.string());
      }
    }
  }
  stored_ = paths_.stored_run();
}

void RunFolder::require_space(int64_t checkpoint_bytes, int64_t saves, int64_t keep) const {
  remove_leftovers();
  // An old checkpoint goes only when the new one is whole, so for a moment there is one too many.
  const int64_t present = std::ssize(paths_.checkpoints_newest_first());
  const int64_t count = std::min(saves, std::max<int64_t>(1, keep + 1 - present));

  const auto available =
      static_cast<int64_t>(fs::space(nearest_existing(paths_.checkpoints())).available);
  if (available < count * checkpoint_bytes) {
    throw InputError(
        "output: {} needs {} of free disk for {} checkpoints, and has {}; free some, or lower "
        "checkpoint.keep",
        paths_.root.string(), format_bytes(count * checkpoint_bytes), count,
        format_bytes(available));
  }
}

void RunFolder::begin(const RunRecord& record, int64_t step) {
  if (!lock_) {
    make_folder(paths_.root);
    lock_and_read();
    if (stored_) throw InputError("{}: another job has started a run there", paths_.root.string());
  }
  write_json(paths_.record(), to_json(record));
  write_json(paths_.config(), to_json(record.config));
  write_file(paths_.metrics(), metrics_up_to(paths_.metrics(), step));
  make_folder(paths_.checkpoints());
  metrics_.emplace(File::append(paths_.metrics()));
  events_.emplace(paths_.root / "tensorboard", step + 1);
}

void RunFolder::append_metrics(const nlohmann::ordered_json& line) {
  metrics_.value().write(line.dump() + '\n');
  events_.value().append(line);
}

void RunFolder::sync_metrics() { metrics_.value().sync(); }

void RunFolder::prune_checkpoints(int64_t keep) const {
  const std::vector<fs::path> all = paths_.checkpoints_newest_first();
  // Hidden first, so that a kill cannot leave half a checkpoint in sight.
  for (size_t i = keep; i < all.size(); ++i) {
    fs::rename(all[i],
               paths_.checkpoints() / std::format(".{}.pruned", all[i].filename().string()));
  }
  remove_leftovers();
}

void RunFolder::remove_leftovers() const {
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(paths_.checkpoints(), absent)) {
    // Best effort: a file that is open elsewhere can keep a network folder from going.
    std::error_code busy;
    if (entry.path().filename().native().starts_with(".step-")) fs::remove_all(entry, busy);
  }
}

fs::path RunFolder::set_aside(const fs::path& checkpoint) {
  fs::path target = checkpoint;
  while (fs::exists(target)) target += ".damaged";
  fs::rename(checkpoint, target);
  return target;
}

}  // namespace endprompt
