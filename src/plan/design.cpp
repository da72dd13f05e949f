#include "xdna_gemm/design.hpp"

#include <bit>

#include "src/base/names.hpp"
#include "src/dataflow/dataflow.hpp"
#include "src/dataflow/fused/fused.hpp"
#include "src/plan/geometry.hpp"
#include "support/fail.hpp"
#include "xdna_gemm/limits.hpp"
#include "xdna_gemm/verify.hpp"

namespace xdna_gemm {
namespace {

constexpr EnumNames<BLayout, 2> b_layout_names{"B layout", {"col", "row"}};
constexpr EnumNames<Dataflow, 2> dataflow_names{"dataflow", {"plain", "fused"}};
constexpr EnumNames<Operand, 3> operand_names{"operand", {"A", "B", "C"}};

void check_rounding(const Design& design) {
  if (design.rounding != Rounding::ties_to_even && design.format != Format::bfp16) {
    fail(ErrorCode::illegal_design, "{} always rounds ties to even: {} needs the format bfp16",
         to_string(design.format), to_string(design.rounding));
  }
}

void check_tile_suits_kernel(const Design& design, Shape multiple) {
  const Shape tile = design.tile;
  if (tile.m % multiple.m == 0 && tile.k % multiple.k == 0 && tile.n % multiple.n == 0) return;
  const Shape next{round_up(tile.m, multiple.m), round_up(tile.k, multiple.k), round_up(tile.n, multiple.n)};
  fail(ErrorCode::illegal_design, "tile {} does not suit {}'s {} kernel: use a multiple of {}, such as {}",
       to_string(tile), design.device.name, to_string(design.format), to_string(multiple), to_string(next));
}

}  // namespace

void check_geometry(const Design& design) {
  const Device& device = design.device;
  if (design.columns < 1 || design.columns > device.columns ||
      !std::has_single_bit(static_cast<unsigned>(design.columns))) {
    fail(ErrorCode::illegal_design, "{} cannot use {} columns: use a power of two from 1 to {}", device.name,
         design.columns, device.columns);
  }
  if (design.c_buffers != 1 && design.c_buffers != 2) {
    fail(ErrorCode::illegal_design, "a core cannot have {} C buffers: use 1 or 2", design.c_buffers);
  }
  if (std::min({design.tile.m, design.tile.k, design.tile.n}) < 1) {
    fail(ErrorCode::illegal_design, "tile {} is empty: each size must be positive, as in 64x64x32",
         to_string(design.tile));
  }
  check_shape(design.tile);
  rules_of(design).check(design);
}

Design fast_design(const Device& device, Format format) {
  if (format == Format::f32) return {.device = device, .format = format};
  if (format == Format::bfp16)
    return {
        .device = device, .tile = fused::tile, .format = format, .c_buffers = 1, .dataflow = Dataflow::fused};
  return {.device = device, .tile = {64, 64, 64}, .format = format, .c_buffers = 1};
}

void check_design(const Design& design) {
  core_kernel(design);
  check_geometry(design);
  check_tile_suits_kernel(design, core_kernel(design).tile_multiple);
  check_rounding(design);
  if (const auto violation = tile_violation(design)) {
    Design lean = design;
    lean.c_buffers = 1;
    fail(ErrorCode::illegal_design, "tile {} does not fit {}: {}; use a smaller tile{}",
         to_string(design.tile), design.device.name, to_string(*violation),
         tile_violation(lean) ? "" : " or one C buffer");
  }
}

void check_reference_design(const Design& design) {
  core_kernel(design);
  check_geometry(design);
  check_tile_suits_kernel(design, core_kernel(design).vmac);
  check_rounding(design);
  const auto [m, k, n] = design.tile;
  const Index bytes = (m * k + k * n + m * n) * element_bytes(Operand::a);
  if (bytes <= design.device.core.memory_bytes) return;
  fail(ErrorCode::illegal_design,
       "tile {} does not fit {}: one tile each of A, B and C takes {} bytes in bf16, and a core has {}; use "
       "a smaller tile",
       to_string(design.tile), design.device.name, bytes, design.device.core.memory_bytes);
}

Capability required_capability(Format format) {
  switch (format) {
    case Format::bf16:
      return Capability::bf16_matmul;
    case Format::bfp16:
      return Capability::bfp16_matmul;
    case Format::f32:
      break;
  }
  fail(ErrorCode::unsupported,
       "the f32 format runs only on the CPU, so it has no NPU plan: use bf16 or bfp16");
}

CoreKernel core_kernel(const Design& design) {
  const Capability capability = required_capability(design.format);
  if (design.device.support(capability) != Support::absent) return design.device.kernel(capability);
  std::string alternatives;
  for (const Device& device : devices()) {
    if (device.support(capability) != Support::absent)
      alternatives += fmt::format(" or device {}", device.name);
  }
  fail(ErrorCode::illegal_design, "{} lacks the capability {}: use another format{}", design.device.name,
       to_string(capability), alternatives);
}

MemoryUse memory_use(const Design& design) {
  check_geometry(design);
  return rules_of(design).memory_use(design);
}

Dataflow parse_dataflow(std::string_view name) { return dataflow_names.parse(name); }
std::string_view to_string(Dataflow dataflow) { return dataflow_names.name(dataflow); }
BLayout parse_b_layout(std::string_view name) { return b_layout_names.parse(name); }
std::string_view to_string(BLayout layout) { return b_layout_names.name(layout); }
std::string_view to_string(Operand operand) { return operand_names.name(operand); }

std::string to_string(const Design& design) {
  return fmt::format("{}, {}x{} cores, tile {}, {}{}, {}{}", design.device.name, design.device.core_rows,
                     design.columns, to_string(design.tile), to_string(design.format),
                     design.rounding == Rounding::floor ? " rounded down" : "",
                     design.dataflow == Dataflow::fused ? "fused"
                     : design.b_layout == BLayout::col  ? "column-major B"
                                                        : "row-major B",
                     design.c_buffers == 1 ? ", one C buffer" : "");
}

}  // namespace xdna_gemm
