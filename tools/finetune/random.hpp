// SplitMix64. The standard's distributions differ between libraries, and a resumed run must not.
#pragma once

#include <cstdint>

namespace finetune {

constexpr std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31);
}

class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next() { return scramble(state_ += 0x9E3779B97F4A7C15U); }

  // The bias is at most bound / 2^64.
  std::uint64_t below(std::uint64_t bound) { return next() % bound; }

  // In [0, 1).
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }

 private:
  std::uint64_t state_;
};

}  // namespace finetune
