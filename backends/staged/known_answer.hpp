// A launch on small integers, whose result every arithmetic must get exactly.
#pragma once

#include "backends/staged/driver.hpp"

namespace xdna_gemm::staged {

class KnownAnswer {
 public:
  // Fills and syncs buffers of its own. C starts as NaN.
  KnownAnswer(Driver& driver, Shape launch, BLayout b_layout);

  const LaunchBuffers& buffers() const { return buffers_; }

  // After the launch. It covers every element.
  Index count_wrong_rows() const;

 private:
  Shape launch_;
  BLayout b_layout_;
  LaunchBuffers buffers_;
};

}  // namespace xdna_gemm::staged
