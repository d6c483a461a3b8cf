#pragma once

#include <array>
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

/// The headline of two reports on one probe: the base's, and the extended model's.
struct BeforeAndAfter {
  BeforeAndAfter(const Json& before, const Json& after, int64_t base_window);

  /// It warns if training did damage.
  void log() const;
  std::string to_markdown() const;

  int64_t short_length;
  int64_t length;
  int64_t questions;
  std::array<double, 2> loss;   ///< On short text.
  std::array<double, 2> found;  ///< At `length`.
  std::optional<double> share;
};

}  // namespace endprompt::eval
