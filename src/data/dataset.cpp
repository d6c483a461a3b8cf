#include "endprompt/data/dataset.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "data/examples.h"
#include "data/peek.h"
#include "endprompt/base/text.h"

namespace endprompt {

namespace {

/// What sample `index` is planned from. A plan of k windows takes part d of its d-th, so if each k
/// samples pass their windows round, every part of every window is used once.
template <typename Window>
Tokens windows_of(int64_t index, int64_t count, Window window) {
  Tokens tokens;
  for (int64_t i = 0; i < count; ++i)
    tokens.append_range(window(index - index % count + (index + i) % count));
  return tokens;
}

/// Entries of `data.files` that are one corpus.
struct Group {
  std::vector<std::string> files;
  double weight;
  bool replay;
};

/// It goes by a row of the smallest file, which may have to be fetched, and of the largest at hand.
bool holds_chats(const std::string& entry, const CorpusSpec& spec) {
  const auto begins_with_a_chat = [&](const CorpusFile& file) {
    if (file.hub) file.hub->fetch(file.path);
    const Json row = first_row(file, spec.text_field);
    if (!row.is_object()) return false;
    return has_turns(row) ||
           (is_example(row) && !row.contains(spec.text_field) && !row.contains("input_ids"));
  };
  const std::vector<CorpusFile> files = find_corpus_files({&entry, 1}, spec).files;
  const CorpusFile largest = std::ranges::max(files, {}, &CorpusFile::bytes);
  const CorpusFile smallest = std::ranges::min(
      files, {}, [](const CorpusFile& each) { return each.bytes > 0 ? each.bytes : INT64_MAX; });
  return begins_with_a_chat(smallest) &&
         (largest.hub || largest.path == smallest.path || begins_with_a_chat(largest));
}

std::vector<Group> groups_of(const DatasetSpec& spec) {
  const CorpusSpec& data = spec.corpus;
  const Method method = spec.positions.method;
  std::vector<Group> groups;
  if (spec.weights.empty())
    groups = {{{}, 1 - data.chat_share, false}, {{}, data.chat_share, true}};
  for (const auto [index, entry] : std::views::enumerate(data.files)) {
    const bool replay = method != Method::kSft && data.chat_template && holds_chats(entry, data);
    if (!spec.weights.empty()) groups.push_back({{}, spec.weights[index], replay});
    (spec.weights.empty() && !replay ? groups.front() : groups.back()).files.push_back(entry);
  }
  std::erase_if(groups, [](const Group& group) { return group.files.empty(); });
  if (std::ranges::all_of(groups, &Group::replay) && method != Method::kShort) {
    throw InputError(
        "data.files: has only chats, which teach no long distances; add long text, or set "
        "context.method: sft");
  }
  return groups;
}

}  // namespace

Dataset::Dataset(const DatasetSpec& spec, const Tokenizer& tokenizer, int64_t vocab_size,
                 std::optional<int64_t> samples)
    : seed_(spec.seed),
      settings_(plan_settings(spec.positions, spec.sequence_length, tokenizer, vocab_size)) {
  using Rows = DocumentFormat::Rows;
  const Method method = settings_.method;
  const std::vector<Group> groups = groups_of(spec);
  for (const Group& group : groups) weights_.push_back(group.weight);
  const auto chat = spec.corpus.chat_template && !tokenizer.chat_template().empty()
                        ? std::make_shared<hf::ChatTemplate>(tokenizer.folder(), spec.chat_date)
                        : nullptr;

  for (const auto& [group, share] : std::views::zip(groups, shares(samples.value_or(0)))) {
    const bool examples = group.replay || method == Method::kSft;
    const DocumentFormat format{spec.corpus.text_field,
                                vocab_size,
                                group.replay ? 0 : spec.corpus.min_document_tokens,
                                examples                  ? Rows::kExamples
                                : method == Method::kTail ? Rows::kSamples
                                                          : Rows::kJoined,
                                settings_.sequence_length,
                                examples ? chat : nullptr};
    CorpusSpec corpus = spec.corpus;
    corpus.files = group.files;
    sources_.push_back({!spec.weights.empty() ? group.files.front()
                        : group.replay        ? "chats"
                                              : "corpus",
                        {corpus, seed_, tokenizer, format,
                         samples ? round_up(share, settings_.windows()) : INT64_MAX},
                        group.replay});
    sources_.back().corpus.require_a_sample();
  }
}

const Corpus& Dataset::text() const {
  return std::ranges::min_element(sources_, {}, &Source::replay)->corpus;
}

int64_t Dataset::samples_per_epoch() const {
  int64_t samples = 0;
  for (const Source& source : sources_) samples += source.corpus.samples();
  return samples;
}

std::string Dataset::fingerprint() const {
  std::vector<std::string> parts;
  parts.reserve(sources_.size());
  for (const Source& source : sources_) parts.push_back(source.corpus.fingerprint());
  return join(parts, ",");
}

bool same_dataset(std::string_view one, std::string_view other) {
  return std::ranges::equal(std::views::split(one, ','), std::views::split(other, ','),
                            [](const auto& a, const auto& b) {
                              return same_corpus({a.begin(), a.end()}, {b.begin(), b.end()});
                            });
}

// Each source takes its rounded share of what the earlier ones leave. One more sample then raises
// exactly one count by one, and every stretch of the run is mixed as the weights say.
std::vector<int64_t> Dataset::shares(int64_t samples) const {
  std::vector<int64_t> counts;
  for (auto weight = weights_.begin(); weight != weights_.end(); ++weight) {
    counts.push_back(
        std::llround(double(samples) * (*weight / std::accumulate(weight, weights_.end(), 0.0))));
    samples -= counts.back();
  }
  return counts;
}

Sample Dataset::sample(int64_t index) const {
  const std::vector<int64_t> before = shares(index);
  const std::vector<int64_t> after = shares(index + 1);
  const auto source = std::ranges::mismatch(before, after).in1 - before.begin();
  const PlanSettings& settings = settings_for(sources_[source]);
  const auto window = [&](int64_t own) {
    return sources_[source].corpus.window(own, settings.lookahead());
  };
  return plan_sample(settings, windows_of(before[source], settings.windows(), window),
                     Random(Purpose::kPlan, {seed_, index}));
}

std::vector<Sample> Dataset::held_out(int64_t count) const {
  std::vector<Sample> samples;
  for (size_t source = 0; const int64_t share : shares(count)) {
    const PlanSettings& settings = settings_for(sources_[source]);
    const std::vector<Tokens> held = sources_[source++].corpus.held_out(share);
    const auto window = [&](int64_t own) { return held[own % std::ssize(held)]; };
    for (int64_t index = 0; index < std::ssize(held); ++index) {
      samples.push_back(plan_sample(settings, windows_of(index, settings.windows(), window),
                                    Random(Purpose::kPlan, {seed_, -1 - std::ssize(samples)})));
    }
  }
  return samples;
}

}  // namespace endprompt
