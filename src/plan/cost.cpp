#include "xdna_gemm/cost.hpp"

#include <algorithm>

#include "src/base/names.hpp"
#include "src/plan/cost_formula.hpp"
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

// As many as would take as long at the full rate.
double dram_bytes(const ChannelLoad& load, const DeviceCosts& costs) {
  constexpr Index longest_slow_run_bytes = 256;
  constexpr Index slow_stride_bytes = 4096;
  const bool is_slow = load.transfer.sizes[2] > 1 && load.run_bytes() <= longest_slow_run_bytes &&
                       load.transfer.strides[2] * load.layout.unit_bytes() % slow_stride_bytes == 0;
  return all_bytes(load) *
         (is_slow ? costs.dram_read_bytes_per_second / costs.slow_stride_bytes_per_second : 1);
}

}  // namespace

LaunchWork work_of(Shape launch, const Design& design) {
  // A slot's lock, and two ops for each of its two descriptors; then the two queues.
  constexpr Index ring_ops = 5 * SlotTasks::slots + 2;
  const auto [k_tiles, c_tiles] = rules_of(design).parameters(launch, design);
  const LaunchLoad load = load_of(launch, design);
  return {.load = load,
          .pairs = static_cast<double>(k_tiles) * static_cast<double>(c_tiles),
          .pair_macs = design.tile.flops() / 2,
          .rate = rules_of(design).core_rate(design),
          .waits_for_c = design.c_buffers == 1,
          .slot_ops = load.slots ? design.columns * ring_ops : 0};
}

Estimate estimate_launch(Shape launch, const Design& design) {
  check_shape(launch);
  core_kernel(design);
  check_geometry(design);
  if (is_empty(launch)) return {};
  return estimate_work(work_of(scaled(count_parts(launch, design.block()), design.block()), design),
                       design.device);
}

Estimate estimate_work(const LaunchWork& work, const Device& device) {
  const DeviceCosts& costs = device.costs;
  const auto& [a, b, c] = work.load.values;
  const double drain_cycles =
      work.waits_for_c ? all_bytes(c) / c.channels / device.core_rows / costs.channel_bytes_per_cycle : 0;
  const double read_bytes = dram_bytes(a, costs) + dram_bytes(b, costs);
  Estimate estimate{
      .dispatch_seconds = costs.dispatch_seconds + static_cast<double>(work.slot_ops) * costs.slot_op_seconds,
      .arithmetic_seconds = work.pairs * work.pair_macs / work.rate.macs_per_cycle / costs.cycles_per_second,
      .tile_overhead_seconds =
          (work.pairs * work.rate.pair_overhead_cycles + drain_cycles) / costs.cycles_per_second,
      .dma_seconds =
          std::max({channel_cycles(a, costs), channel_cycles(b, costs), channel_cycles(c, costs)}) /
          costs.cycles_per_second,
      .dram_seconds = std::max(read_bytes / costs.dram_read_bytes_per_second,
                               (read_bytes + dram_bytes(c, costs)) / costs.dram_bytes_per_second),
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
