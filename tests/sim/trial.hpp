// One launch of small integers, whose product is exact in every arithmetic, and a stream to tamper with.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tests/support/matrices.hpp"
#include "tests/support/xclbin_writer.hpp"
#include "xdna_gemm/layout.hpp"
#include "xdna_gemm/simulator.hpp"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm::test {

// Its block is 64x8x32, and shim i carries stream i of each operand.
inline constexpr Design small_design{.tile = {16, 8, 16}, .columns = 2};

// An input's bytes in its layout, two at a time.
std::vector<Bf16> packed(Operand operand, InputView matrix, Shape launch, const Design& design);

struct Trial {
  explicit Trial(Shape launch, const Design& design = small_design, std::optional<Placement> placement = {});

  // No element of a product can equal what C starts with.
  static constexpr float unwritten = 0.5F;

  void run_on(Simulator& simulator);
  Index wrong_elements() const;
  bool c_is_untouched() const;

  // The fault, if any, and it checks that C is then untouched. The first uses a new simulator.
  std::optional<Fault> fault();
  std::optional<Fault> fault_on(Simulator& simulator);

  // The indices of the ops that write or patch an address, and of the waits.
  std::vector<Index> ops_at(std::uint32_t address) const;
  std::vector<Index> waits() const;

  template <class Kind>
  Kind& op(Index index) {
    return std::get<Kind>(stream.ops.at(static_cast<std::size_t>(index)));
  }
  void insert(Index index, Op op) { stream.ops.insert(stream.ops.begin() + index, std::move(op)); }
  void erase(Index index) { stream.ops.erase(stream.ops.begin() + index); }

  SimulatorOptions options;
  InstructionStream stream;
  std::vector<Bf16> a;
  std::vector<Bf16> b;
  Matrix<float> c;  // with the padding of its rows
  Matrix<double> expected;
};

}  // namespace xdna_gemm::test
