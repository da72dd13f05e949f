// Moves the numbers of a run: from the host's buffers through the shims' walks and the memory tiles'
// transforms into the cores' sub-tiles, through the exact arithmetic, and back the same way.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backends/exact/accumulate.hpp"
#include "backends/sim/flow.hpp"
#include "support/buffer.hpp"
#include "xdna_gemm/subtile.hpp"

namespace xdna_gemm::sim {

struct HostBuffers {
  std::span<const Bf16> a;
  std::span<const Bf16> b;
  std::span<float> c;
};

class Datapath {
 public:
  Datapath(const Design& design, int threads, CpuTarget target);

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
    explicit Workspace(const Design& design);
    std::size_t bytes() const;

    Buffer memory_tile;  // one tile in plain order
    Buffer core;         // the same tile in sub-tiles
    Buffer a, b, sums;   // the operands of a whole group, side by side
    Buffer arithmetic;
  };

  void compute(const Group& group, const Work& work, const HostBuffers& host, Workspace& space) const;
  void load(Operand operand, const Flow& flow, Index tile, std::span<const Bf16> host, MatrixView<Bf16> to,
            Workspace& space) const;
  void store(MatrixView<const float> from, const Flow& flow, Index tile, std::span<float> host,
             Workspace& space) const;

  Design design_;
  int threads_;
  exact::Accumulate accumulate_;
  PerOperand<Pattern> transforms_;
  PerOperand<SubtileLayout> layouts_;
  std::vector<Workspace> workspaces_;
};

}  // namespace xdna_gemm::sim
