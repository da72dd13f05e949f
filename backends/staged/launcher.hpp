// Carries out a product's plan on an array. While one launch runs, the host unpacks the one before it and
// packs the one after it, so each operand has two buffers. They are reused, and never outgrow a launch.
#pragma once

#include <array>

#include "backends/staged/array.hpp"
#include "backends/staged/host.hpp"
#include "src/front/engine.hpp"
#include "src/runtime/buffer.hpp"

namespace xdna_gemm::staged {

// For one thread at a time.
class Launcher {
 public:
  Launcher(Array& array, const Host& host) : array_(array), host_(host) {}

  // A packed B must be a ResidentWeights. A launch that faults is tried once more on a new context; a second
  // fault is thrown, and C may then hold some finished parts.
  void multiply(const detail::Product& product, const Plan& plan);

  std::size_t scratch_bytes() const;

 private:
  class Job;

  struct Slot {
    SharedBuffer buffer;
    Index part = -1;  // which part of the current product's operand it holds
  };
  using Slots = std::array<Slot, 2>;

  Array& array_;
  Host host_;
  Slots a_slots_;
  Slots b_slots_;
  Slots c_slots_;
  Buffer slice_sums_;  // of one part of C, when K is cut
};

}  // namespace xdna_gemm::staged
