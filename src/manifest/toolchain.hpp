// What a toolchain can build, for the maker of manifests and for the tuner.
#pragma once

#include "src/dataflow/plain/plain.hpp"
#include "src/plan/geometry.hpp"
#include "src/stream/cores.hpp"
#include "xdna_gemm/manifest.hpp"

namespace xdna_gemm {

// The least that every kernel accepts.
inline constexpr Index narrow_tile_rows = 16;

// whole_array refuses a last group of row blocks that is not full.
constexpr Index unit_row_blocks(Toolchain toolchain) {
  return toolchain == Toolchain::whole_array ? plain::row_blocks_per_group : 1;
}

// memory_use() leaves them out, as whole_array has none. Only a tile that fills a core exactly fails.
inline bool has_room_for_parameters(const Design& design, Toolchain toolchain) {
  return compiles_each_shape(toolchain) ||
         memory_use(design).core_bytes + Index{parameter_words} * word_bytes <=
             design.device.core.memory_bytes;
}

// Throws unless the design is legal and the toolchain can build its families.
void check_manifest_options(const ManifestOptions& options);

}  // namespace xdna_gemm
