#pragma once

#include <cstdint>
#include <string>

#include "endprompt/base/file.h"
#include "endprompt/base/json.h"

namespace endprompt {

/// A new TensorBoard event file. It tells readers to forget what older files in its folder hold
/// from `first_step` on, so that steps which are repeated after a kill show once.
class EventFile {
 public:
  EventFile(const fs::path& folder, int64_t first_step);

  /// Writes each number in a line of metrics.jsonl as a scalar.
  void append(const nlohmann::ordered_json& metrics);

 private:
  void write_event(int64_t step, const std::string& fields);

  File file_;
};

}  // namespace endprompt
