#pragma once

#include <cstdint>
#include <initializer_list>

namespace endprompt {

/// SplitMix64's finalizer: a bijection in which every input bit affects every output bit.
constexpr uint64_t scramble(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

/// What a random stream is for. Streams with different purposes are unrelated. The numbers decide
/// what a stored run trains on next, so they never change.
enum class Purpose : uint8_t {
  kOrder = 1,
  kPlan = 2,
  kRounding = 3,
  kExam = 4,
  kFiles = 5,
  kWeights = 6,
  kCalibration = 7,
  kSampling = 8
};

/// A random stream that is a pure function of its key, and the same on every platform, which the
/// standard library's distributions are not.
class Random {
 public:
  Random(Purpose purpose, std::initializer_list<int64_t> key)
      : state_(static_cast<uint64_t>(purpose)) {
    for (const int64_t part : key) state_ = next() ^ static_cast<uint64_t>(part);
  }

  uint64_t next() { return scramble(state_ += 0x9e3779b97f4a7c15); }

  /// Uniform in [0, bound), with a bias under bound / 2^64.
  int64_t below(int64_t bound) {
    return static_cast<int64_t>(next() % static_cast<uint64_t>(bound));
  }

  /// Uniform in (0, 1).
  double fraction() { return (double(next() >> 12) + 0.5) * 0x1p-52; }

 private:
  uint64_t state_;
};

/// Where `index` goes in a random permutation of [0, size) drawn from `random`. It takes constant
/// time and memory, so a corpus of any size is shuffled without a table.
int64_t permute(int64_t index, int64_t size, Random random);

}  // namespace endprompt
