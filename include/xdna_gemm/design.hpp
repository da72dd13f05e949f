// A design is what an xclbin fixes. The default is that of arXiv 2504.03083: 4 x 4 cores and 64x64x32 tiles.
#pragma once

#include <limits>
#include <string>
#include <string_view>

#include "xdna_gemm/device.hpp"
#include "xdna_gemm/export.h"
#include "xdna_gemm/format.hpp"
#include "xdna_gemm/shape.hpp"

namespace xdna_gemm {

// How B lies in the NPU's buffer. A and C are always row-major.
enum class BLayout { col, row };

enum class Operand { a, b, c };

// Of an element in the plain dataflow's buffers. layout.hpp describes those of any design.
constexpr Index element_bytes(Operand operand) { return operand == Operand::c ? 4 : 2; }

// How data moves through the array.
enum class Dataflow {
  plain,  // the DMAs tile plain bf16 matrices, for mlir-aie's mm.cc
  fused,  // the host packs A in bands and B in bfp16, and B stays in the memory tiles
};

struct Design;

namespace detail {
// A default may depend on a later field, so a design's last member fills in those that were left out.
struct DesignDefaults {
  static constexpr int all_columns = std::numeric_limits<int>::min();
  constexpr explicit DesignDefaults(Design& design);
  friend bool operator==(const DesignDefaults&, const DesignDefaults&) = default;
};
}  // namespace detail

struct Design {
  Device device = {};                                 // by default the first that has the format
  Shape tile{64, 64, 32};                             // what one core multiplies at a time
  int columns = detail::DesignDefaults::all_columns;  // 1, 2, 4 or 8; by default all that the device has
  Format format = Format::bf16;
  BLayout b_layout = BLayout::col;
  int c_buffers = 2;                           // on each core; 1 leaves room for a larger tile
  Rounding rounding = Rounding::ties_to_even;  // only bfp16 has a choice
  Dataflow dataflow = Dataflow::plain;
  detail::DesignDefaults defaults{*this};

  // What the whole array multiplies at a time. Problems are padded to multiples of this.
  constexpr Shape block() const { return {device.core_rows * tile.m, tile.k, columns * tile.n}; }
  // With fewer columns than rows of cores, one stream of A feeds several rows.
  constexpr int a_streams() const { return columns < device.core_rows ? columns : device.core_rows; }
  constexpr int rows_per_a_stream() const { return device.core_rows / a_streams(); }

  friend bool operator==(const Design&, const Design&) = default;
};

constexpr detail::DesignDefaults::DesignDefaults(Design& design) {
  if (design.device.name.empty()) design.device = design.format == Format::bfp16 ? npu2 : npu1;
  if (design.columns == all_columns) design.columns = design.device.columns;
}

// The design with the best published rates for a device and format.
XDNA_GEMM_API Design fast_design(const Device& device, Format format = Format::bf16);

// Throws unless the device can hold the design, naming the limit and the figure that broke it.
XDNA_GEMM_API void check_design(const Design& design);

// Both throw for Format::f32, which no NPU offers. The second also throws if the device lacks the capability.
XDNA_GEMM_API Capability required_capability(Format format);
XDNA_GEMM_API CoreKernel core_kernel(const Design& design);

struct MemoryUse {
  Index core_bytes = 0;         // on each core, with its stack
  Index memory_tile_bytes = 0;  // on the fullest memory tile
};

XDNA_GEMM_API MemoryUse memory_use(const Design& design);

XDNA_GEMM_API Dataflow parse_dataflow(std::string_view name);
XDNA_GEMM_API std::string_view to_string(Dataflow dataflow);
XDNA_GEMM_API BLayout parse_b_layout(std::string_view name);
XDNA_GEMM_API std::string_view to_string(BLayout layout);
XDNA_GEMM_API std::string_view to_string(Operand operand);  // "A", "B" or "C"
XDNA_GEMM_API std::string to_string(const Design& design);

}  // namespace xdna_gemm
