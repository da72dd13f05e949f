// One step of one unit: packed operands that the kernels multiply strip by strip, and the sums' way to C.
#pragma once

#include "backends/cpu/packer.hpp"
#include "backends/cpu/prefetch.hpp"
#include "backends/cpu/scratch_layout.hpp"
#include "src/front/engine.hpp"

namespace xdna_gemm::cpu {

// Packed tiles of A or panels of B, `stride` words apart.
struct Packed {
  const Word* words;
  Index stride;
};

// One step of one unit, in the product's own terms, ready to multiply.
struct Step {
  Range rows;
  Range cols;
  Range depth;
  Packed a;
  Packed b;
  float* sums;
  Index sums_stride;
};

class StepMultiplier {
 public:
  // `keeps_sums` is for those of a whole unit, and not just of one strip.
  StepMultiplier(const detail::Product& product, const Toolkit& toolkit, Index group_cols, bool keeps_sums);

  void multiply(const Step& step) const;

  // Meanwhile it requests the memory that is to be packed next.
  void multiply(const Step& step, std::array<LineWalk, 2> upcoming) const;

  // For few rows, where the step's B and the next slice lie in a PackedMatrix.
  void multiply_stored(const Step& step, const Word* next_slice) const;

 private:
  bool finishes(const Step& step) const { return step.depth.end == k_; }

  template <class Visitor>
  void for_each_strip(const Step& step, const Visitor& multiply_strip) const;

  const Output& output_;
  const Kernels& kernels_;
  const Geometry geometry_;
  const Finish finish_;
  const Index k_;
  const Index group_cols_;
  const bool keeps_sums_;
};

}  // namespace xdna_gemm::cpu
