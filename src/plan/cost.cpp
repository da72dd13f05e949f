#include "xdna_gemm/cost.hpp"

#include <algorithm>

#include "src/base/names.hpp"
#include "src/dataflow/dataflow.hpp"
#include "src/plan/geometry.hpp"

namespace xdna_gemm {
namespace {

constexpr EnumNames<Bottleneck, 5> bottleneck_names{
    "bottleneck", {"dispatch", "arithmetic", "tile_overhead", "dma", "dram"}};

// In floating point, since a shape may be of any size.
double all_bytes(const ChannelLoad& load) {
  return static_cast<double>(load.operand_bytes()) * static_cast<double>(load.passes);
}

double channel_cycles(const ChannelLoad& load, const DeviceCosts& costs) {
  const double bytes = all_bytes(load) / load.channels;
  return bytes / costs.channel_bytes_per_cycle +
         bytes / static_cast<double>(load.run_bytes()) * costs.run_overhead_cycles;
}

}  // namespace

Estimate estimate_launch(Shape launch, const Design& design) {
  check_shape(launch);
  check_geometry(design);
  const double macs_per_cycle = core_kernel(design).macs_per_cycle;
  if (is_empty(launch)) return {};
  const DeviceCosts& costs = design.device.costs;
  const auto [m, k, n] = design.tile;
  const Shape blocks = count_parts(launch, design.block());
  // For each core: the tiles of C that it computes, and the pairs of tiles that it multiplies.
  const double c_tiles = static_cast<double>(blocks.m) * static_cast<double>(blocks.n);
  const double pairs = c_tiles * static_cast<double>(blocks.k);

  const auto [a, b, c] = load_of(scaled(blocks, design.block()), design).values;
  // With one buffer, a core stands idle while its tile of C leaves.
  const double drain_cycles = design.c_buffers == 1 ? all_bytes(c) / c.channels / design.device.core_rows /
                                                          costs.channel_bytes_per_cycle
                                                    : 0;
  const double traffic_bytes = all_bytes(a) + all_bytes(b) + all_bytes(c);

  Estimate estimate{
      .dispatch_seconds = costs.dispatch_seconds,
      .arithmetic_seconds = pairs * static_cast<double>(m * k) * static_cast<double>(n) / macs_per_cycle /
                            costs.cycles_per_second,
      .tile_overhead_seconds = (pairs * costs.tile_overhead_cycles + drain_cycles) / costs.cycles_per_second,
      .dma_seconds =
          std::max({channel_cycles(a, costs), channel_cycles(b, costs), channel_cycles(c, costs)}) /
          costs.cycles_per_second,
      .dram_seconds = traffic_bytes / costs.dram_bytes_per_second,
  };
  estimate.seconds =
      estimate.dispatch_seconds + std::max({estimate.arithmetic_seconds + estimate.tile_overhead_seconds,
                                            estimate.dma_seconds, estimate.dram_seconds});
  return estimate;
}

Estimate estimate_plan(const Plan& plan) {
  Estimate total;
  for (const auto& [launch, count] : launch_kinds(plan)) {
    add_estimate(total, estimate_launch(launch.problem, plan.design), count);
  }
  return total;
}

void add_estimate(Estimate& total, const Estimate& part, Index count) {
  for (const auto field :
       {&Estimate::seconds, &Estimate::dispatch_seconds, &Estimate::arithmetic_seconds,
        &Estimate::tile_overhead_seconds, &Estimate::dma_seconds, &Estimate::dram_seconds}) {
    total.*field += static_cast<double>(count) * part.*field;
  }
}

Bottleneck bottleneck(const Estimate& estimate) {
  const double cores = estimate.arithmetic_seconds + estimate.tile_overhead_seconds;
  const double slowest = std::max({cores, estimate.dma_seconds, estimate.dram_seconds});
  if (estimate.dispatch_seconds >= slowest) return Bottleneck::dispatch;
  if (cores < slowest) return estimate.dma_seconds < slowest ? Bottleneck::dram : Bottleneck::dma;
  return estimate.arithmetic_seconds < estimate.tile_overhead_seconds ? Bottleneck::tile_overhead
                                                                      : Bottleneck::arithmetic;
}

std::string_view to_string(Bottleneck cause) { return bottleneck_names.name(cause); }

}  // namespace xdna_gemm
