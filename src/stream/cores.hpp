// The part of a stream that speaks to the cores, as the encoder writes it and the learner expects it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "src/dataflow/dataflow.hpp"
#include "xdna_gemm/placement.hpp"

namespace xdna_gemm {

inline constexpr std::size_t parameter_words = 2;
inline constexpr std::uint32_t barrier_open = 1;  // the lock's value once the parameters may be read

inline std::size_t core_count(const Design& design) {
  return static_cast<std::size_t>(design.device.core_rows) * static_cast<std::size_t>(design.columns);
}

// `core` counts as in Placement::cores.
inline TileAddress core_tile(std::size_t core, const Design& design, const Placement& placement = {}) {
  if (!placement.core_tiles.empty()) return placement.core_tiles[core];
  const int index = static_cast<int>(core);
  return {index % design.columns, 1 + design.device.memory_tile_rows + index / design.columns};
}

// RuntimeParameters, for a launch within the limits.
inline std::array<std::uint32_t, parameter_words> parameter_values(Shape launch, const Design& design) {
  count_blocks(launch, design);
  const auto [k_tiles, c_tiles] = rules_of(design).parameters(launch, design);
  return {static_cast<std::uint32_t>(k_tiles), static_cast<std::uint32_t>(c_tiles)};
}

}  // namespace xdna_gemm
