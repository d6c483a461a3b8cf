#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "endprompt/base/json.h"
#include "endprompt/base/math.h"

namespace endprompt::eval {

/// What `eval` measured.
struct Report {
  struct PositionLoss {
    Range positions;
    double loss;
  };
  struct Retrieval {
    int64_t length;
    int64_t questions;
    double accuracy;
    std::vector<double> by_depth;  ///< Accuracy, from the start of the prompt to its end.
    double answer_loss;            ///< Per token. It moves before the accuracy does.

    /// Of the accuracy, as if the questions were independent.
    double standard_error() const;
  };

  int64_t samples = 0;
  std::vector<double> depths;
  std::vector<Retrieval> retrieval;

  // These need text.
  int64_t short_length = 0;
  std::optional<double> short_loss;
  std::vector<PositionLoss> loss_by_position;
};

/// "8k", or "1100".
std::string length_label(int64_t length);

Json to_json(const Report& report);
std::string to_table(const Report& report);
/// A heat map of retrieval.
std::string to_svg(const Report& report);

/// Writes `stem`.json and `stem`.svg.
void save(const Report& report, const std::filesystem::path& stem);

/// Logs the base model's short-context loss and retrieval at the target beside the trained model's,
/// from two saved reports, and warns if training did damage.
void compare_reports(const std::filesystem::path& before, const std::filesystem::path& after,
                     int64_t base_window);

}  // namespace endprompt::eval
