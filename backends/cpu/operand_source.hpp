// Where the loops get an operand's lines, packed for the kernels. A line is a row of A or a column of B.
#pragma once

#include "backends/cpu/packed_panels.hpp"
#include "backends/cpu/step.hpp"

namespace xdna_gemm::cpu {

// A caller's matrix, which is packed as it is needed.
class MatrixSource {
 public:
  static MatrixSource of_a(InputView a, const Packer& packer, const ScratchLayout& layout) {
    return {Operand::a, a, packer, layout.packed_stride(true)};
  }
  static MatrixSource of_b(InputView b, const Packer& packer, const ScratchLayout& layout) {
    return {Operand::b, b, packer, layout.packed_stride(false)};
  }

  Index stride() const { return stride_; }

  Packed fetch(Range lines, Range depth, Word* scratch) const {
    if (operand_ == Operand::a) {
      packer_->pack_a(block(lines, depth), scratch, stride_);
    } else {
      packer_->pack_b(block(lines, depth), scratch, stride_);
    }
    return {scratch, stride_};
  }

  // The memory that fetch() will read.
  LineWalk memory(Range lines, Range depth) const { return LineWalk::over(block(lines, depth)); }

 private:
  MatrixSource(Operand operand, InputView matrix, const Packer& packer, Index stride)
      : operand_(operand), matrix_(matrix), packer_(&packer), stride_(stride) {}

  InputView block(Range lines, Range depth) const {
    if (operand_ == Operand::a) return matrix_.block(lines.begin, depth.begin, lines.size(), depth.size());
    return matrix_.block(depth.begin, lines.begin, depth.size(), lines.size());
  }

  Operand operand_;
  InputView matrix_;
  const Packer* packer_;
  Index stride_;
};

// A PackedMatrix, which some kernels read as it is stored, and others only once it is widened to f32.
class StoredSource {
 public:
  StoredSource(const PackedPanels& panels, const Kernels& kernels, const ScratchLayout& layout)
      : panels_(panels), kernels_(kernels), widened_stride_(layout.packed_stride(false)) {}

  Packed in_place(Range lines, Range depth) const {
    return {panels_.at(depth.begin, lines.begin), panels_.panel_words()};
  }

  Packed fetch(Range lines, Range depth, Word* scratch) const {
    const Packed stored = in_place(lines, depth);
    if (kernels_.widen == nullptr) return stored;
    for (Index panel = 0; panel < panel_count(lines); ++panel)
      kernels_.widen(stored.words + panel * stored.stride, lane_words(depth),
                     scratch + panel * widened_stride_);
    return {scratch, widened_stride_};
  }

  LineWalk memory(Range lines, Range depth) const {
    constexpr Index bytes = sizeof(Word);
    const Packed stored = in_place(lines, depth);
    return {stored.words, panel_count(lines), lane_words(depth) * kernels_.geometry.lanes * bytes,
            stored.stride * bytes};
  }

 private:
  Index panel_count(Range lines) const { return ceil_div(lines.size(), kernels_.geometry.lanes); }
  Index lane_words(Range depth) const { return kernels_.stored_geometry.words(depth.size()); }

  const PackedPanels& panels_;
  const Kernels& kernels_;
  Index widened_stride_;
};

}  // namespace xdna_gemm::cpu
