// A run of bits in a word, named once and used both to read and to write.
#pragma once

#include <cstdint>
#include <string_view>

#include "support/fail.hpp"
#include "xdna_gemm/shape.hpp"

namespace xdna_gemm {

struct BitField {
  std::string_view name;
  int shift = 0;
  int bits = 0;
  int least = 0;  // the figure that all zeros stand for

  constexpr Index count() const { return Index{1} << bits; }
  constexpr int get(std::uint32_t word) const { return static_cast<int>((word >> shift) % count()) + least; }

  std::uint32_t put(Index figure) const {
    if (figure < least || figure - least >= count()) {
      fail(ErrorCode::invalid_argument, "an instruction's {} is from {} to {}, and cannot be {}", name, least,
           least + count() - 1, figure);
    }
    return static_cast<std::uint32_t>(figure - least) << shift;
  }
};

}  // namespace xdna_gemm
