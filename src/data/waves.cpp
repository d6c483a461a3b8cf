#include "data/waves.h"

#include <algorithm>
#include <bit>
#include <map>

namespace endprompt {
namespace {

using Part = Itinerary::Part;

// These decide what a stored run trains on next, so they never change.

constexpr int64_t kPartsPerDoubling = 8;
constexpr int64_t kFewestSlices = 256;
constexpr int64_t kSlicesInFirstWave = 32;
constexpr int64_t kHandsPerSlice = 4;

/// In seeded order, in parts that grow with the files so far, so that a kill loses little.
Itinerary by_whole_files(const std::vector<CorpusFile>& sorted, bool shuffle, int64_t seed) {
  const int64_t count = std::ssize(sorted);
  const bool seeded = shuffle && count >= 2 * kFewestFilesInAWave;  // Fewer are one wave.
  Itinerary itinerary{.units = count, .fewest_units = kFewestFilesInAWave};
  for (int64_t read = 0; read < count;) {
    const int64_t end = read + std::clamp<int64_t>(read / kPartsPerDoubling, 1, count - read);
    Part& part = itinerary.parts.emplace_back(Part{.units_read = end});
    for (; read < end; ++read)
      part.files.push_back(
          sorted[seeded ? permute(read, count, Random(Purpose::kFiles, {seed})) : read]);
  }
  return itinerary;
}

/// When one of `slices`, a power of two, has its turn. For every k, the first 2^k turns fall one in
/// each 2^k-th of the corpus, at a random place in it (Owen's scrambling of van der Corput's
/// order).
uint64_t turn_of(int64_t slice, int64_t slices, int64_t seed) {
  uint64_t turn = 0;
  for (int64_t half = slices / 2, bit = 0; half > 0; half /= 2, ++bit) {
    const uint64_t flip = Random(Purpose::kFiles, {seed, bit, slice / (2 * half)}).next();
    turn |= ((slice / half) ^ flip) % 2 << bit;
  }
  return turn;
}

/// The files' bytes, end to end, are cut into equal slices, and each round doubles the slices so
/// far. Every stretch of the corpus is then read in the same proportion, whatever its kind, format
/// or compression, so no count of tokens is needed to get the mix right.
Itinerary by_slices(const std::vector<CorpusFile>& files, int64_t total, int64_t slices,
                    int64_t seed) {
  constexpr int64_t kLongestStretch = int64_t{16} << 20;
  const int64_t slice_bytes = total / slices;
  const auto first = std::clamp<int64_t>(slices / 8, 2, kSlicesInFirstWave);
  std::map<int64_t, std::vector<CorpusFile>> rounds;  // By the slices that are read at its end.
  for (int64_t start = 0; const CorpusFile& file : files) {
    const int64_t hands =
        file.bytes < 2 * slice_bytes ? 1 : kHandsPerSlice * file.bytes / slice_bytes;
    for (int64_t hand = 0; hand < hands; ++hand) {
      const int64_t middle = start + Range{0, file.bytes}.piece(2 * hand + 1, 2 * hands).begin;
      const uint64_t turn = turn_of(std::min(middle / slice_bytes, slices - 1), slices, seed);
      std::vector<CorpusFile>& round =
          rounds[std::max<int64_t>(first, static_cast<int64_t>(std::bit_ceil(turn + 1)))];
      if (round.empty() || round.back().path != file.path)
        round.emplace_back(file).deal = {
            hands, {}, std::min(slice_bytes / kHandsPerSlice, kLongestStretch)};
      round.back().deal.taken.insert(hand);
    }
    start += file.bytes;
  }

  Itinerary itinerary{.units = slices, .fewest_units = first, .sliced = true};
  for (const auto& [read, round] : rounds) {
    const int64_t parts = std::min(kPartsPerDoubling, std::ssize(round));
    for (int64_t i = 0; i < parts; ++i) {
      const Range part = Range{0, std::ssize(round)}.piece(i, parts);
      itinerary.parts.push_back(
          {{round.begin() + part.begin, round.begin() + part.end}, i == parts - 1 ? read : 0});
    }
  }
  return itinerary;
}

}  // namespace

Itinerary plan_itinerary(const std::vector<CorpusFile>& files, const CorpusSpec& spec, int64_t seed,
                         int64_t sample_length) {
  if (!spec.waves || !spec.shuffle || spec.wave_unit == WaveUnit::kFile)
    return by_whole_files(files, spec.shuffle, seed);
  const int64_t count = std::ssize(files);
  int64_t total = 0;
  for (const CorpusFile& file : files) total += file.bytes;

  // A shard on the hub costs its whole download, however little of it is used.
  if (files.front().hub && count >= 2 * kFewestFilesInAWave && total >= count)
    return by_slices(files, total, static_cast<int64_t>(std::bit_floor<uint64_t>(count)), seed);
  // A slice holds some 16 samples or more. A file is scanned whole for its share, so slices are
  // not far smaller than files either.
  const int64_t least = std::max({64 * sample_length, 32 * spec.min_document_tokens,
                                  std::min(total / kFewestSlices, total / count / 8)});
  if (total / least >= kFewestSlices)
    return by_slices(files, total, static_cast<int64_t>(std::bit_floor<uint64_t>(total / least)),
                     seed);
  // So little is quick to tokenize, and is one wave.
  Itinerary whole = by_whole_files(files, spec.shuffle, seed);
  whole.fewest_units = count;
  return whole;
}

}  // namespace endprompt
