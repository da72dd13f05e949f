// A launch can report success without computing. So the part of C that each column of cores writes last is
// first filled with a signalling NaN, which no arithmetic gives.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "backends/staged/driver.hpp"
#include "xdna_gemm/layout.hpp"

namespace xdna_gemm::staged {

class Canary {
 public:
  Canary(DeviceBuffer& c, Shape launch, const Design& design)
      : c_(c),
        offset_bytes_(operand_layout(Operand::c, launch, design)
                          .bytes_of(launch.m - 1, launch.n - design.block().n, 1, 1)
                          .offset),
        words_(static_cast<std::uint32_t*>(c.data()) + offset_bytes_ / word_bytes, design.block().n) {}

  void plant() {
    std::ranges::fill(words_, mark);
    c_.sync_to_device(offset_bytes_, static_cast<Index>(words_.size_bytes()));
  }

  bool survived() {
    c_.sync_from_device(offset_bytes_, static_cast<Index>(words_.size_bytes()));
    return std::ranges::count(words_, mark) > 0;
  }

 private:
  static constexpr std::uint32_t mark = 0x7FA5C3E1;

  DeviceBuffer& c_;
  Index offset_bytes_;
  std::span<std::uint32_t> words_;
};

}  // namespace xdna_gemm::staged
