// A core's control flow, whose state outlasts a run:
//
//   for ever: wait until the lock is 1; read the parameters; release the lock if the design re-arms;
//             compute c_tiles_per_core tiles of C, each over k_tiles tiles of A and B
//
// A core always goes as far as it can at once, which is the worst case for a stream that writes late.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "src/stream/cores.hpp"
#include "xdna_gemm/placement.hpp"
#include "xdna_gemm/plan.hpp"

namespace xdna_gemm::sim {

class Core {
 public:
  explicit Core(bool rearms) : rearms_(rearms) {}

  // Loop counts that are compiled in act as parameters that nothing changes, behind a barrier left open.
  static Core compiled_for(Shape launch, const Design& design) {
    Core core(false);
    core.memory_ = parameter_values(launch, design);
    core.set_lock(barrier_open);
    return core;
  }

  bool rearms() const { return rearms_; }
  bool running() const { return tiles_left_ > 0; }
  Index tiles_left() const { return tiles_left_; }

  // What it last read, and what its memory holds now.
  RuntimeParameters parameters() const { return read_; }
  RuntimeParameters stored_parameters() const { return {memory_[0], memory_[1]}; }

  void set_parameter(std::size_t word, std::uint32_t value) {
    memory_.at(word) = value;
    try_barrier();
  }

  void set_lock(std::uint32_t value) {
    lock_ = value;
    try_barrier();
  }

  void finish_tile() {
    --tiles_left_;
    try_barrier();
  }

 private:
  void try_barrier() {
    if (running() || lock_ != barrier_open) return;
    read_ = stored_parameters();
    tiles_left_ = read_.c_tiles_per_core;
    if (rearms_) lock_ = 0;
  }

  bool rearms_;
  std::array<std::uint32_t, parameter_words> memory_{};
  std::uint32_t lock_ = 0;
  RuntimeParameters read_;
  Index tiles_left_ = 0;
};

}  // namespace xdna_gemm::sim
