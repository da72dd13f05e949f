// An xclbin holds the array's whole configuration, so a GEMM's design can be read back from its DMAs and
// routes. The cores' programs are not read; docs/bundles.md says what that hides.
#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "xdna_gemm/design.hpp"
#include "xdna_gemm/export.h"
#include "xdna_gemm/layout.hpp"
#include "xdna_gemm/placement.hpp"

namespace xdna_gemm {

// Over four times what it takes to fill every memory of npu2.
inline constexpr std::uint64_t max_xclbin_bytes = std::uint64_t{1} << 25;

// A kernel that the DMAs' settings would suit.
struct KernelReading {
  Shape tile;
  Shape vmac;
  BLayout b_layout = BLayout::col;
  BLayout c_layout = BLayout::row;
  Index input_bytes = 0;  // of an element, but for the fused dataflow's B
  Index output_bytes = 0;
  Dataflow dataflow = Dataflow::plain;
  friend bool operator==(const KernelReading&, const KernelReading&) = default;
};

// A route of B through a memory tile, whose two channels the xclbin leaves for each stream to program.
struct SlotRoute {
  MemoryChannel fill;
  MemoryChannel drain;
  // What the tile's other channels use, and a stream must leave alone.
  std::set<int> taken_descriptors;
  std::set<int> taken_locks;
  std::vector<ByteRange> taken_bytes;
};

struct Xclbin {
  int partition_columns = 0;
  int cores = 0;  // that have a program

  // Empty unless it is a whole-array GEMM. Several may set the DMAs alike, as a square B's layouts do.
  std::vector<KernelReading> readings;
  std::string why_not_gemm;

  // The rest is set only for a GEMM.
  int columns = 0;
  int c_buffers = 0;
  std::vector<ShimChannel> a;  // from the top rows of a block down
  std::vector<ShimChannel> b;  // b[i] and c[i] serve one column of cores
  std::vector<ShimChannel> c;
  std::vector<SlotRoute> slots;  // one for each of `b`, or none
};

// Whether the file starts as an xclbin does.
XDNA_GEMM_API bool is_xclbin(const std::filesystem::path& path);

// Any file is safe to pass. Throws ErrorCode::bad_file unless it is an xclbin that configures an NPU's array.
XDNA_GEMM_API Xclbin read_xclbin(const std::filesystem::path& path);

// Both throw ErrorCode::bad_file, saying what differs.
XDNA_GEMM_API void check_xclbin(const Xclbin& xclbin, const Design& design);
XDNA_GEMM_API void check_routes(const Xclbin& xclbin, const Placement& placement);

// Such as "4 columns, tile 64x64x32, sub-tiles 4x8x4, 2-byte inputs, ...".
XDNA_GEMM_API std::string to_string(const Xclbin& xclbin);

}  // namespace xdna_gemm
