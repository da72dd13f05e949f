// A loaded xclbin, with all of its state that outlasts a run.
#pragma once

#include <memory>
#include <vector>

#include "backends/sim/core.hpp"
#include "backends/sim/model.hpp"
#include "src/stream/slot_player.hpp"

namespace xdna_gemm::sim {

// What a run leaves in a memory tile that has slots.
struct Pool {
  LockValues locks{};
  std::vector<std::byte> bytes;  // empty until a run moves numbers
};

struct Array {
  // The placement has been checked.
  static Array load(const Design& design, const Placement& placement, bool rearms_barrier) {
    const Core core = placement.cores.empty() ? Core::compiled_for(placement.only_launch.value(), design)
                                              : Core(rearms_barrier);
    return {design, placement, make_model(design), std::vector(core_count(design), core),
            std::vector<Pool>(placement.slots.size())};
  }

  // The words that a memory tile takes or gives at a time: it splits A between rows, and stacks C.
  Index stack_words(Operand operand) const {
    const int tiles = operand == Operand::a   ? design.rows_per_a_stream()
                      : operand == Operand::b ? 1
                                              : design.device.core_rows;
    return tiles * model->tile_words(operand);
  }

  Design design;
  Placement placement;
  std::shared_ptr<const Model> model;
  std::vector<Core> cores;  // in the order of Placement::cores
  std::vector<Pool> pools;  // and of Placement::slots
};

}  // namespace xdna_gemm::sim
