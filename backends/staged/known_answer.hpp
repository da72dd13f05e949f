// A launch on small integers, whose result every arithmetic must get exactly.
#pragma once

#include "backends/staged/driver.hpp"
#include "xdna_gemm/layout.hpp"

namespace xdna_gemm::staged {

class KnownAnswer {
 public:
  // Fills and syncs buffers of its own. C starts as NaN.
  KnownAnswer(Driver& driver, Shape launch, const Design& design);

  const LaunchBuffers& buffers() const { return buffers_; }

  // After the launch. It covers every element.
  Index count_wrong_rows() const;

 private:
  Matrix<Bf16> a_;
  Matrix<Bf16> b_;
  OperandLayout c_layout_;
  LaunchBuffers buffers_;
};

}  // namespace xdna_gemm::staged
