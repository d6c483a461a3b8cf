#pragma once

#include <string>
#include <vector>

#include "endprompt/plan/execution.h"
#include "support/temp_folder.h"

namespace endprompt::test {

inline const hf::Architecture kLlama3{.vocab_size = 128256,
                                      .hidden_size = 4096,
                                      .intermediate_size = 14336,
                                      .blocks = 32,
                                      .heads = 32,
                                      .kv_heads = 8,
                                      .head_dim = 128,
                                      .window = 8192,
                                      .rope = {.theta = 5e5},
                                      .stated_window = 8192};

inline Hardware gpus(int count, int64_t gibibytes = 80) {
  return {DeviceKind::kCuda, count, count, gibibytes << 30};
}

/// Only the required keys, and then `overrides`.
inline Config config_with(const std::vector<std::string>& overrides = {}) {
  const TempFolder folder;
  write_file(folder / "run.yaml",
             "{model: m, output: o, data: {files: f}, context: {target_length: 64k}}");
  return load_config(folder / "run.yaml", overrides);
}

inline RunSpec spec_of(const Config& config, const std::optional<RunRecord>& stored = {},
                       const hf::Architecture& base = kLlama3) {
  return resolve_run(config, base, stored, "cache");
}

/// What a run with these overrides would store, as it would be read back.
inline RunRecord stored_with(const std::vector<std::string>& overrides,
                             const Hardware& hardware = gpus(8)) {
  const Config config = config_with(overrides);
  const RunSpec spec = spec_of(config);
  const RunRecord record{
      .config = resolved_config(spec, plan_execution(spec, config, hardware, {})),
      .ranks = hardware.ranks,
      .memory_bytes = hardware.memory_bytes};
  return record_from_json(to_json(record), "run.json");
}

}  // namespace endprompt::test
