// From the words that the DMAs move to the kernels that they would suit.
#pragma once

#include <vector>

#include "xdna_gemm/xclbin.hpp"

namespace xdna_gemm::xclbin {

// (size, stride) pairs in words, innermost first. Two walks are the same exactly if these are.
using Loops = std::vector<std::pair<Index, Index>>;

Loops simplest_loops(const Pattern& words);

// How one operand passes between a core and its memory tile.
struct TileTraffic {
  Index core_words = 0;
  Index walked_words = 0;  // by one descriptor of the memory tile, which for C may take a whole stack
  Loops walk;
  friend bool operator==(const TileTraffic&, const TileTraffic&) = default;
};

std::vector<KernelReading> kernel_readings(const TileTraffic& a, const TileTraffic& b, const TileTraffic& c);

}  // namespace xdna_gemm::xclbin
