// A launch on integers, whose result is exact however its sums are ordered and aligned.
#pragma once

#include <optional>

#include "backends/staged/driver.hpp"
#include "xdna_gemm/layout.hpp"

namespace xdna_gemm::staged {

class KnownAnswer {
 public:
  // Fills and syncs buffers of its own. C starts as NaN. Each seed gives other inputs.
  KnownAnswer(Driver& driver, Shape launch, const Design& design, unsigned seed);

  const LaunchBuffers& buffers() const { return buffers_; }

  // After the launch. It covers every element, and throws ErrorCode::device_fault if one is wrong, with the
  // diagnosis.
  void check() const;

 private:
  Design design_;
  Matrix<Bf16> a_;
  Matrix<Bf16> b_;
  std::optional<Matrix<Bf16>> rounded_a_;  // where the cores should change it
  OperandLayout c_layout_;
  LaunchBuffers buffers_;
};

}  // namespace xdna_gemm::staged
