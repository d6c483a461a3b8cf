#include "endprompt/eval/report.h"

#include <cmath>
#include <format>

#include <spdlog/spdlog.h>

#include "endprompt/base/file.h"
#include "endprompt/base/svg.h"

namespace endprompt::eval {
namespace {

std::string percent(double share) { return std::format("{:.0f}%", 100 * share); }

/// From pale sand to deep blue, darkening all the way, so that it also reads without colour vision.
std::string colour(double share) {
  const auto mix = [&](double none, double all) {
    return std::lround(std::lerp(none, all, share));
  };
  return std::format("#{:02x}{:02x}{:02x}", mix(247, 20), mix(236, 80), mix(214, 140));
}

}  // namespace

std::string length_label(int64_t length) {
  return length % 1024 == 0 ? std::format("{}k", length / 1024) : std::to_string(length);
}

// With one right and one wrong answer added, so that a perfect score does not claim certainty.
double Report::Retrieval::standard_error() const {
  const double count = double(questions) + 2;
  const double right = (accuracy * double(questions) + 1) / count;
  return std::sqrt(right * (1 - right) / count);
}

Json to_json(const Report& report) {
  Json document = {{"samples", report.samples},  {"depths", report.depths},
                   {"retrieval", Json::array()}, {"short_length", nullptr},
                   {"short_loss", nullptr},      {"loss_by_position", Json::array()}};
  for (const Report::Retrieval& row : report.retrieval) {
    document["retrieval"].push_back({{"length", row.length},
                                     {"questions", row.questions},
                                     {"accuracy", row.accuracy},
                                     {"standard_error", row.standard_error()},
                                     {"by_depth", row.by_depth},
                                     {"answer_loss", row.answer_loss}});
  }
  if (report.short_loss)
    document.update({{"short_length", report.short_length}, {"short_loss", *report.short_loss}});
  for (const auto& [positions, loss] : report.loss_by_position) {
    document["loss_by_position"].push_back(
        {{"begin", positions.begin}, {"end", positions.end}, {"loss", loss}});
  }
  return document;
}

std::string to_table(const Report& report) {
  std::string table = std::format("Facts found, by depth\n{:>8}", "length");
  for (const double depth : report.depths) table += std::format("{:>7.2f}", depth);
  table += "    all  error  questions  answer loss\n";
  for (const Report::Retrieval& row : report.retrieval) {
    table += std::format("{:>8}", length_label(row.length));
    for (const double share : row.by_depth) table += std::format("{:>7}", percent(share));
    table += std::format("{:>7}{:>7}{:>11}{:>13.3f}\n", percent(row.accuracy),
                         percent(row.standard_error()), row.questions, row.answer_loss);
  }
  if (!report.short_loss) return table;
  table += std::format("\nLoss on texts of {} tokens: {:.4f}\n\nLoss by position\n",
                       report.short_length, *report.short_loss);
  for (const auto& [positions, loss] : report.loss_by_position) {
    table += std::format("{:>8} to {:<8}{:.4f}\n", positions.begin, positions.end - 1, loss);
  }
  return table;
}

std::string to_svg(const Report& report) {
  constexpr double kLeft = 80;
  constexpr double kTop = 44;
  constexpr double kWidth = 72;
  constexpr double kHeight = 36;
  const double right = kLeft + kWidth * double(report.retrieval.size());
  const double bottom = kTop + kHeight * double(report.depths.size());
  const double canvas = std::max(right + 20, 300.0);
  Svg svg(canvas, bottom + 52);
  svg.label(canvas / 2, 16, "Facts found");
  svg.label(kLeft / 2, kTop - 10, "depth");
  svg.label((kLeft + right) / 2, bottom + 36, "length in tokens");
  for (double y = kTop; const double depth : report.depths) {
    svg.label(kLeft / 2, y + kHeight / 2, std::format("{:.2f}", depth));
    y += kHeight;
  }
  for (double x = kLeft; const Report::Retrieval& column : report.retrieval) {
    svg.label(x + kWidth / 2, bottom + 14, length_label(column.length));
    for (double y = kTop; const double share : column.by_depth) {
      svg.box(x, y, kWidth - 1, kHeight - 1, colour(share));
      svg.label(x + kWidth / 2, y + kHeight / 2, percent(share), share > 0.55 ? "white" : "#222");
      y += kHeight;
    }
    x += kWidth;
  }
  return svg.text();
}

void save(const Report& report, const fs::path& stem) {
  write_file(fs::path(stem) += ".svg", to_svg(report));
  write_json(fs::path(stem) += ".json", to_json(report));
}

BeforeAndAfter::BeforeAndAfter(const Json& before, const Json& after, int64_t base_window)
    : short_length(after.at("short_length")),
      length(after.at("retrieval").back().at("length")),
      questions(after["retrieval"].back().at("questions")),
      found{0, after["retrieval"].back().at("accuracy")} {
  const auto loss_of = [](const Json& report) {
    return report.at("short_loss").is_number() ? report["short_loss"].get<double>() : NAN;
  };
  loss = {loss_of(before), loss_of(after)};
  for (const Json& row : before.at("retrieval")) {
    const double accuracy = row.at("accuracy");
    if (row["length"] == length) found[0] = accuracy;
    if (row["length"] == base_window && accuracy > 0) share = found[1] / accuracy;
  }
}

void BeforeAndAfter::log() const {
  constexpr double kDamage = 1.05;
  spdlog::info(
      "before -> after: loss at {} tokens {:.4f} -> {:.4f}; retrieval at {} tokens {} -> {}",
      short_length, loss[0], loss[1], length, percent(found[0]), percent(found[1]));
  if (share) spdlog::info("that is {} of what the base finds in its own window", percent(*share));
  if (!(loss[1] <= kDamage * loss[0])) {
    spdlog::warn(
        "short-context loss is {} above the base model's: this model is worse on ordinary text",
        percent(loss[1] / loss[0] - 1));
  }
}

std::string BeforeAndAfter::to_markdown() const {
  return std::format(
      "| | before | after |\n| --- | --- | --- |\n"
      "| facts found at {} tokens, of {} | {} | {} |\n| loss on texts of {} tokens | {:.3f} | "
      "{:.3f} |\n{}",
      length, questions, percent(found[0]), percent(found[1]), short_length, loss[0], loss[1],
      share
          ? std::format("\nThat is {} of what the base finds in its own window.\n", percent(*share))
          : "");
}

}  // namespace endprompt::eval
