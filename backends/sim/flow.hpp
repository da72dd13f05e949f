// A channel carries one long sequence of words, which its tasks supply in turn. The array cuts that sequence
// into tiles, and knows nothing of where one task ends and the next begins.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

#include "src/dataflow/dataflow.hpp"
#include "src/runtime/team.hpp"
#include "src/stream/slot_player.hpp"
#include "xdna_gemm/design.hpp"
#include "xdna_gemm/schedule.hpp"

namespace xdna_gemm::sim {

inline Index walk_length(const Pattern& pattern) {
  return pattern.sizes[0] * pattern.sizes[1] * pattern.sizes[2] * pattern.sizes[3];
}

// Calls visit(place, length) for each contiguous run in one part of a pattern's walk, in order.
template <class Visit>
void for_each_run(const Pattern& pattern, Range part, Visit&& visit) {
  const auto [offset, sizes, strides] = pattern;
  std::array<Index, 4> at{};
  Index rest = part.begin;
  for (std::size_t loop = at.size(); loop-- > 0; rest /= sizes[loop]) at[loop] = rest % sizes[loop];
  for (Index left = part.size(); left > 0;) {
    const Index length = strides[3] == 1 ? std::min(left, sizes[3] - at[3]) : 1;
    visit(offset + at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2] + at[3] * strides[3], length);
    left -= length;
    at[3] += length;
    for (std::size_t loop = 3; loop > 0 && at[loop] == sizes[loop]; --loop) {
      at[loop] = 0;
      ++at[loop - 1];
    }
  }
}

// A memory tile reads its buffer by a pattern, and whoever receives the elements stores them in order.
template <class T>
void read_by(const Pattern& pattern, const T* from, T* to) {
  for_each_run(pattern, {0, walk_length(pattern)},
               [&](Index place, Index length) { to = std::copy_n(from + place, length, to); });
}

// Where in a host buffer each word of a channel's sequence lies. Everything here counts words.
class Flow {
 public:
  Index length() const { return walks_.empty() ? 0 : walks_.back().covers.end; }

  void append(const Pattern& pattern) {
    walks_.push_back({pattern, {length(), length() + walk_length(pattern)}});
  }

  // `part` ends within length().
  template <class Visit>
  void for_each_run(Range part, Visit visit) const {
    auto walk =
        std::ranges::partition_point(walks_, [&](const Walk& w) { return w.covers.end <= part.begin; });
    for (; walk != walks_.end() && walk->covers.begin < part.end; ++walk) {
      const auto [begin, end] = walk->covers;
      sim::for_each_run(walk->pattern, {std::max(part.begin, begin) - begin, std::min(part.end, end) - begin},
                        visit);
    }
  }

 private:
  struct Walk {
    Pattern pattern;
    Range covers;
  };
  std::vector<Walk> walks_;
};

// What a memory tile's tasks did with a stream of B.
struct Relay {
  std::vector<SlotPiece> drained;  // to the cores
  std::vector<SlotPiece> written;  // and left in its memory
};

// What a stream that ran without a fault made the array do. In a round, every core computes one tile of C.
struct Work {
  PerOperand<std::vector<Flow>> flows;  // one for each of the operand's streams
  Index rounds = 0;
  Index k_tiles = 0;          // in each round, as the cores read it
  std::vector<Relay> relays;  // one for each stream of B, or none

  // For part of what one stream brings to the cores or takes from them, calls in_host(place, length) on each
  // run of a host's buffer, and stale(address, length) on each that an earlier run left in the memory tile.
  template <class InHost, class Stale>
  void for_each_run(Operand operand, Index stream, Range part, InHost in_host, Stale stale) const {
    const Flow& flow = flows[operand][static_cast<std::size_t>(stream)];
    if (operand != Operand::b || relays.empty()) return flow.for_each_run(part, in_host);
    const std::vector<SlotPiece>& pieces = relays[static_cast<std::size_t>(stream)].drained;
    auto piece = std::ranges::partition_point(
        pieces, [&](const SlotPiece& each) { return each.at + each.length <= part.begin; });
    for (; piece != pieces.end() && piece->at < part.end; ++piece) {
      const Range wanted = part.overlap({piece->at, piece->at + piece->length});
      const Index from = piece->from + wanted.begin - piece->at;
      if (piece->stale) {
        stale(from, wanted.size());
      } else {
        flow.for_each_run({from, from + wanted.size()}, in_host);
      }
    }
  }
};

}  // namespace xdna_gemm::sim
