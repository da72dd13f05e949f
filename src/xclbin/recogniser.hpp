// From the words that the DMAs move to the kernels that they would suit. Each dataflow has one such
// function, in recognisers/.
#pragma once

#include <array>
#include <vector>

#include "xdna_gemm/xclbin.hpp"

namespace xdna_gemm::xclbin {

// (size, stride) pairs in words, innermost first. Two walks are the same exactly if these are.
using Loops = std::vector<std::pair<Index, Index>>;

inline Loops simplest_loops(const Pattern& words) {
  Loops loops;
  for (std::size_t loop = words.sizes.size(); loop-- > 0;) {
    if (words.sizes[loop] == 1) continue;
    if (!loops.empty() && words.strides[loop] == loops.back().first * loops.back().second) {
      loops.back().first *= words.sizes[loop];
    } else {
      loops.emplace_back(words.sizes[loop], words.strides[loop]);
    }
  }
  return loops;
}

// How one operand passes between a core and its memory tile. There is no walk if each stream sets its own.
struct TileTraffic {
  Index core_words = 0;
  Index walked_words = 0;  // by one descriptor of the memory tile, which for C may take a whole stack
  Loops walk;
  friend bool operator==(const TileTraffic&, const TileTraffic&) = default;
};

// None, if the traffic is not this dataflow's.
std::vector<KernelReading> recognise_plain(const TileTraffic& a, const TileTraffic& b, const TileTraffic& c);
std::vector<KernelReading> recognise_fused(const TileTraffic& a, const TileTraffic& b, const TileTraffic& c);

using Recogniser = decltype(&recognise_plain);
inline constexpr std::array recognisers{recognise_plain, recognise_fused};

}  // namespace xdna_gemm::xclbin
