// An NPU is a row of data. Code asks a row for a capability or a limit, never for its generation, so a new
// NPU is a new row. docs/planning.md explains the limits. A word is 4 bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "xdna_gemm/export.h"
#include "xdna_gemm/format.hpp"
#include "xdna_gemm/shape.hpp"

namespace xdna_gemm {

inline constexpr Index word_bytes = 4;

enum class Capability { bf16_matmul, bfp16_matmul };
inline constexpr std::array all_capabilities{Capability::bf16_matmul, Capability::bfp16_matmul};

enum class Support {
  absent,
  emulated,  // built from several narrower instructions
  native,
};

// The code that a core runs for one capability.
struct CoreKernel {
  Support support = Support::absent;
  Shape vmac = {};           // one step multiplies a vmac.m x vmac.k sub-tile by a vmac.k x vmac.n one
  Shape tile_multiple = {};  // the kernel is unrolled over this much of a tile
  Arithmetic arithmetic{};
  double macs_per_cycle = 0;  // on one core, for the cost model
  friend bool operator==(const CoreKernel&, const CoreKernel&) = default;
};

// The defaults below are what npu1 and npu2 have in common.

struct CoreLimits {
  Index memory_bytes = 65536;
  Index stack_bytes = 3328;
  Index max_buffer_words = 16383;
  friend bool operator==(const CoreLimits&, const CoreLimits&) = default;
};

// A shim is the DMA engine between host memory and one column.
struct ShimLimits {
  int descriptors = 16;
  int read_channels = 2;
  int write_channels = 2;
  int max_queued_tasks = 4;  // on one channel, behind the one that runs
  Index max_run_words = 1023;
  Index max_runs = 1023;
  Index max_repeats = 64;
  Index max_stride_words = Index{1} << 20;
  Index max_length_words = (Index{1} << 32) - 1;

  // One more may be dropped, which hangs the run.
  constexpr int max_unfinished_tasks() const { return max_queued_tasks + 1; }
  friend bool operator==(const ShimLimits&, const ShimLimits&) = default;
};

// Of the tasks and locks that a stream may give a memory tile.
struct MemoryTileLimits {
  int max_lock_value = 63;
  Index max_task_runs = 256;
  int max_queued_tasks = 4;
  friend bool operator==(const MemoryTileLimits&, const MemoryTileLimits&) = default;
};

// What an instruction stream says about its device, apart from the geometry.
struct StreamFields {
  std::uint8_t generation = 0;  // in the header's first word
  std::uint8_t burst_code = 0;  // a shim descriptor's burst length field
  friend bool operator==(const StreamFields&, const StreamFields&) = default;
};

struct DriverFacts {
  int hardware_contexts = 0;  // for all processes together
  int watchdog_ms = 2000;     // AMD's driver ends a stuck command after this; mainline Linux's takes 60 s
  // XRT calls the device by one of `names`, or by a name with one of `name_prefixes`. Spare slots are empty.
  std::array<std::string_view, 4> names = {};
  std::array<std::string_view, 4> name_prefixes = {};
  friend bool operator==(const DriverFacts&, const DriverFacts&) = default;
};

// The cost model's constants. docs/planning.md says which are fitted, which published and which assumed.
struct DeviceCosts {
  double dispatch_seconds = 0;  // for each launch
  double dram_bytes_per_second = 0;
  double cycles_per_second = 1.8e9;
  double tile_overhead_cycles = 2870;  // for each pair of tiles that a core multiplies
  double channel_bytes_per_cycle = 4;
  double run_overhead_cycles = 16;                            // for each unbroken run of host memory
  double dram_read_bytes_per_second = dram_bytes_per_second;  // with nothing going the other way
  double slow_stride_bytes_per_second =
      dram_read_bytes_per_second;   // for short runs a multiple of 4 KiB apart
  double fused_macs_per_cycle = 0;  // on one core, with its overheads
  double slot_op_seconds = 0.2e-6;  // for each op that sets up a memory tile
  friend bool operator==(const DeviceCosts&, const DeviceCosts&) = default;
};

struct Device {
  std::string_view name;
  int columns = 0;
  int memory_tile_rows = 1;
  int core_rows = 4;
  Index memory_tile_bytes = 524288;
  CoreLimits core = {};
  ShimLimits shim = {};
  MemoryTileLimits memory_tile = {};
  std::array<CoreKernel, all_capabilities.size()> kernels = {};  // in the order of Capability
  StreamFields stream = {};
  DriverFacts driver = {};
  DeviceCosts costs = {};

  // From the bottom: the shim, the memory tiles, the cores.
  constexpr int rows() const { return 1 + memory_tile_rows + core_rows; }
  constexpr const CoreKernel& kernel(Capability capability) const {
    return kernels.at(static_cast<std::size_t>(capability));
  }
  constexpr Support support(Capability capability) const { return kernel(capability).support; }

  // A program holds a copy of the row that it was compiled with, whose constants a later library may correct.
  friend constexpr bool operator==(const Device& one, const Device& other) { return one.name == other.name; }
};

// XDNA: Phoenix and Hawk Point.
inline constexpr Device npu1{
    .name = "npu1",
    .columns = 4,
    .kernels = {{{.support = Support::native,
                  .vmac = {4, 8, 4},
                  .tile_multiple = {16, 8, 16},
                  .arithmetic = Arithmetic::npu1_bf16,
                  .macs_per_cycle = 100},
                 {.support = Support::absent}}},
    .stream = {.generation = 3, .burst_code = 2},
    .driver = {.hardware_contexts = 6, .names = {"RyzenAI-npu1"}, .name_prefixes = {"NPU Phoenix"}},
    .costs = {.dispatch_seconds = 157e-6, .dram_bytes_per_second = 30e9},
};

// XDNA 2: Strix, Strix Halo, Krackan, Gorgon Point and Gorgon Halo.
inline constexpr Device npu2{
    .name = "npu2",
    .columns = 8,
    .kernels = {{{.support = Support::emulated,
                  .vmac = {4, 8, 8},
                  .tile_multiple = {8, 8, 16},
                  .arithmetic = Arithmetic::npu2_bf16,
                  .macs_per_cycle = 22.7},
                 {.support = Support::native,
                  .vmac = {8, 8, 8},
                  .tile_multiple = {16, 8, 16},
                  .arithmetic = Arithmetic::npu2_bfp16,
                  .macs_per_cycle = 155}}},
    .stream = {.generation = 4, .burst_code = 3},
    .driver = {.hardware_contexts = 16,
               .names = {"RyzenAI-npu4", "RyzenAI-npu5", "RyzenAI-npu6"},
               .name_prefixes = {"NPU Strix", "NPU Krackan", "NPU Gorgon"}},
    .costs = {.dispatch_seconds = 107e-6,
              .dram_bytes_per_second = 76e9,
              .tile_overhead_cycles = 640,
              .channel_bytes_per_cycle = 8,
              .dram_read_bytes_per_second = 57e9,
              .slow_stride_bytes_per_second = 32e9,
              .fused_macs_per_cycle = 155},
};

XDNA_GEMM_API std::span<const Device> devices();

// Throws for a name that devices() lacks.
XDNA_GEMM_API const Device& find_device(std::string_view name);

XDNA_GEMM_API std::string_view to_string(Capability capability);
XDNA_GEMM_API std::string_view to_string(Support support);

}  // namespace xdna_gemm
