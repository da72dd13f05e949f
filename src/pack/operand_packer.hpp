// OperandLayout::pack for the library's own use: on a chosen target, with threads, a part at a time.
#pragma once

#include <cstddef>

#include "src/pack/padded.hpp"
#include "src/pack/panels.hpp"
#include "src/runtime/team.hpp"
#include "xdna_gemm/layout.hpp"

namespace xdna_gemm {

class OperandPacker {
 public:
  OperandPacker(CpuTarget target, int threads)
      : round_(pack_padded_for(target)), pack_panels_(pack_panels_for(target)), threads_(threads) {}

  // Fills `rows` x `cols` of the stored matrix: `source` at their top left, and zeros beyond it. Each range
  // starts at a multiple of 64, and ends at one or at the layout's edge. The bytes bypass the CPU's caches.
  void pack(InputView source, const OperandLayout& layout, Range rows, Range cols, std::byte* buffer) const;

 private:
  void pack_bf16(InputView source, const OperandLayout& layout, Range rows, Range cols,
                 std::byte* buffer) const;
  void pack_bfp16(InputView source, const OperandLayout& layout, Range rows, Range cols,
                  std::byte* buffer) const;

  PackPadded round_;
  PackPanels pack_panels_;
  int threads_;
};

}  // namespace xdna_gemm
