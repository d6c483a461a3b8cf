// The commands that need no training loop. Each prints its result to `out`.

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <ostream>
#include <string>

#include "endprompt/config/config.h"
#include "endprompt/hf/export.h"

namespace endprompt {

/// How many ranks a run takes on this machine when the user does not say.
int default_ranks(const Config& config);

/// The machine to plan for, where it is not this one.
struct Hypothesis {
  std::optional<int> ranks;
  std::optional<double> gpu_gibibytes;
};

/// Plans a run from the model's config.json alone, and writes nothing.
void dry_run(Config config, const Hypothesis& hypothesis, std::ostream& out);

/// Shows a run's first samples: `count` of them, or by default all as JSON and a few otherwise.
void inspect(Config config, std::optional<int64_t> count, bool as_json, std::ostream& out);

void tokenize(const std::string& model, const std::filesystem::path& input, std::ostream& out);

void export_run(const std::string& run_or_checkpoint, const std::filesystem::path& destination, hf::ExportOptions options, std::ostream& out);

/// Lists versions and devices, and compares each fused operator with its twin. True if all is well.
bool doctor(std::ostream& out);

}  // namespace endprompt
