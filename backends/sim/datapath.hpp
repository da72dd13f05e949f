// Moves the numbers of a run: from the host's buffers through the shims' walks to the dataflow's model, which
// multiplies with the exact arithmetic, and back the same way.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backends/sim/array.hpp"
#include "backends/sim/flow.hpp"

namespace xdna_gemm::sim {

struct HostBuffers {
  std::span<const std::byte> a;
  std::span<const std::byte> b;
  std::span<float> c;
};

class Datapath {
 public:
  // The array must outlive it.
  Datapath(Array& array, int threads, CpuTarget target);

  void run(const Work& work, const HostBuffers& host);
  std::size_t scratch_bytes() const;

 private:
  // A rectangle of cores in one round. They share each broadcast tile, so it is moved once for them all.
  struct Group {
    Index round = 0;
    Range rows;
    Range columns;
  };

  // One thread's tiles in flight.
  struct Workspace {
    explicit Workspace(const Array& array);
    std::size_t bytes() const;

    Buffer a, b;  // a group's tiles, as the memory tiles receive them
    Buffer c;     // one tile, as a memory tile sends it
    Buffer sums;  // of the whole group
    CoreScratch cores;
  };

  void compute(const Group& group, const Work& work, const HostBuffers& host, Workspace& space) const;
  void leave_in_pools(const Work& work, const HostBuffers& host);
  Index pool_word(Index stream) const;  // where that stream's pool starts in its memory tile

  Array& array_;
  int threads_;
  exact::Accumulate accumulate_;
  std::vector<Workspace> workspaces_;
};

}  // namespace xdna_gemm::sim
