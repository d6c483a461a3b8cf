#include "endprompt/eval/calibration.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include <spdlog/spdlog.h>

#include "endprompt/base/progress.h"
#include "endprompt/eval/drift.h"
#include "endprompt/eval/exam.h"
#include "endprompt/eval/probe.h"

namespace endprompt::eval {
namespace {

constexpr int64_t kCandidates = 24;  // On spread prompts.
constexpr int64_t kFinalists = 3;    // On prompts of the real length.
constexpr int64_t kPrompts = 2;
constexpr int64_t kSpreadLength = 768;
constexpr int64_t kDriftLength = 512;
/// Nats of answer loss that a nat of drift on short text is worth.
constexpr double kDriftPenalty = 4;

struct Trial {
  hf::Bands bands;
  double cost;  ///< Lower is better.
  int64_t right;
};

/// To three digits, so that config.json is easy to read.
double rounded(double value) { return std::stod(std::format("{:.3g}", value)); }

class Search {
 public:
  Search(const RunSpec& spec, const Config::Banded& given, const infer::Engine& base,
         const Tokenizer& tokenizer, const Frame& frame, std::span<const TokenId> text)
      : spec_(spec),
        given_(given),
        base_(base),
        tokenizer_(tokenizer),
        frame_(frame),
        text_(text),
        drift_(base, Probe{.samples = kPrompts,
                           .short_length = std::min(kDriftLength, spec.base.reach()),
                           .sources = {Tokens(std::from_range, text)}}
                         .short_texts(tokenizer.bos())) {}

  hf::Bands run() {
    const hf::Bands start = spec_.stretch.bands;
    const int64_t target = spec_.extended.window;
    std::vector<hf::Bands> field = narrow(exam(std::min(kSpreadLength, target)));
    if (!std::ranges::contains(field, start)) field.push_back(start);

    // Only many keys show what the gain is for, so it is left to the real length.
    const std::vector<Prompt> deciding = exam(target);
    std::vector<Trial> trials = attempt_all("at the real length", field, deciding);
    if (!given_.gain) {
      std::vector<hf::Bands> gains(2, trials.front().bands);
      gains[0].gain = rounded(std::pow(start.gain, 0.65));
      gains[1].gain = rounded(std::pow(start.gain, 1.3));
      trials.append_range(attempt_all("other gains", gains, deciding));
    }
    const hf::Bands best = std::ranges::min(trials, {}, &Trial::cost).bands;
    if (best == start) return start;

    const std::vector<Prompt> held_out = exam(target);
    const Trial before = attempt(start, held_out);
    const Trial after = attempt(best, held_out);
    const bool better = after.cost < before.cost && after.right >= before.right;
    spdlog::info(
        "calibration: on held-out prompts, banded answers {} at a cost of {:.3f}, and {} answers "
        "{} at {:.3f}",
        before.right, before.cost, describe(best), after.right, after.cost);
    return better ? best : start;
  }

 private:
  /// New facts and places each time.
  std::vector<Prompt> exam(int64_t length) {
    return make_exam(tokenizer_, text_, frame_,
                     {.length = length, .prompts = kPrompts, .spread = spec_.extended.window},
                     static_cast<int64_t>(random_.next()));
  }

  /// The best few of a Latin hypercube around the start.
  std::vector<hf::Bands> narrow(const std::vector<Prompt>& spread) {
    const hf::Bands start = spec_.stretch.bands;
    std::vector<hf::Bands> field(kCandidates, start);
    const auto vary = [&](double hf::Bands::* number, bool fixed, double least, double most) {
      const Random order(Purpose::kCalibration, {static_cast<int64_t>(random_.next())});
      for (int64_t i = 0; i < kCandidates && !fixed; ++i) {
        const double place = (double(permute(i, kCandidates, order)) + 0.5) / kCandidates;
        field[i].*number = rounded(least * std::pow(most / least, place));
      }
    };
    vary(&hf::Bands::headroom, given_.headroom.has_value(), 1, 1.7 * start.headroom);
    // Down to a few turns in any window, which suits a model that was trained at its full length.
    vary(&hf::Bands::low, given_.low.has_value(), std::min(3.0, start.low / 2), 2.2 * start.low);
    vary(&hf::Bands::high, given_.high.has_value(), std::min(24.0, start.high / 2), 2 * start.high);
    std::erase_if(
        field, [&](const hf::Bands& bands) { return bands.high <= bands.low || bands == start; });
    return {std::from_range, attempt_all("on spread prompts", field, spread) |
                                 std::views::take(kFinalists) |
                                 std::views::transform(&Trial::bands)};
  }

  /// The best first.
  std::vector<Trial> attempt_all(std::string_view stage, const std::vector<hf::Bands>& field,
                                 const std::vector<Prompt>& prompts) const {
    ProgressLine line(/*log_interval=*/std::chrono::seconds(10), /*silence=*/{});
    std::vector<Trial> trials;
    for (const hf::Bands& bands : field) {
      line.show(double(trials.size()) / double(field.size()),
                std::format("calibration: {}, {} of {}: {}", stage, trials.size() + 1, field.size(),
                            describe(bands)));
      trials.push_back(attempt(bands, prompts));
    }
    std::ranges::stable_sort(trials, {}, &Trial::cost);
    return trials;
  }

  Trial attempt(const hf::Bands& bands, const std::vector<Prompt>& prompts) const {
    const Decoder decoder(with_bands(spec_, bands).extended, base_.decoder().device(), bands.gain);
    const infer::Engine engine = base_.with(decoder);
    std::vector<Mark> marks;
    for (const Prompt& prompt : prompts) marks.append_range(mark(engine, prompt));
    double cost = kDriftPenalty * drift_.of(engine);
    for (const Mark& each : marks) cost += each.loss / double(marks.size());
    return {bands, std::isnan(cost) ? INFINITY : cost,
            std::ranges::count(marks, true, &Mark::right)};
  }

  const RunSpec& spec_;
  Config::Banded given_;
  const infer::Engine& base_;
  const Tokenizer& tokenizer_;
  const Frame& frame_;
  std::span<const TokenId> text_;
  Drift drift_;
  Random random_{Purpose::kCalibration, {spec_.seed()}};
};

}  // namespace

int64_t calibration_tokens(const RunSpec& spec) { return kPrompts * spec.extended.window; }

hf::Bands calibrate(const RunSpec& spec, const Config::Banded& given, const infer::Engine& base,
                    const Tokenizer& tokenizer, const Frame& frame, std::span<const TokenId> text) {
  const hf::Bands bands = Search(spec, given, base, tokenizer, frame, text).run();
  spdlog::info("calibration: chose {}", describe(bands));
  return bands;
}

}  // namespace endprompt::eval
