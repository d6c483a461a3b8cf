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
  int64_t steps = 0;  ///< That its budget comes to, or 0 if a record in format 1 does not tell.
};

Json to_json(const RunRecord& record);
/// Reads any format version up to ours.
RunRecord record_from_json(const Json& stored, const std::filesystem::path& file);

}  // namespace endprompt
