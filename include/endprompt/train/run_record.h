#pragma once

#include <cstdint>
#include <string>

#include "endprompt/base/json.h"
#include "endprompt/config/config.h"

namespace endprompt {

/// What a run is: stored in its folder and in each checkpoint, and compared on resuming.
struct RunRecord {
  Config config;  ///< With every `auto` resolved.
  std::string model_revision;
  std::string model_fingerprint;
  std::string corpus_fingerprint;
  /// What the memory plan was made for.
  int ranks = 1;
  int64_t memory_bytes = 0;
};

Json to_json(const RunRecord& record);
RunRecord record_from_json(const Json& document, const std::filesystem::path& file);

/// Gives the `auto` settings of `now` the values that `stored` ran with: the precision and the
/// state format always, and the rest of the memory plan if the hardware is the same.
void adopt_plan(const RunRecord& stored, RunRecord& now);

/// Refuse, by name, a difference that would make `now` another run than `stored`.
void require_same_settings(const RunRecord& stored, const RunRecord& now);
void require_same_inputs(const RunRecord& stored, const RunRecord& now);

}  // namespace endprompt
