// A PDI configures the array. A test's PDI ends in a list of numbers that configures a simulator.
#pragma once

#include <optional>
#include <sstream>
#include <string>

#include "xdna_gemm/simulator.hpp"

namespace xdna_gemm::stand_in {

inline constexpr std::string_view pdi_tag = "simulated-array";

// Calls `number` on each figure, in the order of the file. A list's length comes before its items.
void for_each_figure(SimulatorOptions& array, const auto& number) {
  const auto numbers = [&](auto&... values) { (number(values), ...); };
  const auto sized = [&](auto& list) -> auto& {
    std::size_t size = list.size();
    number(size);
    list.resize(size);
    return list;
  };
  Design& design = array.design;
  numbers(design.tile.m, design.tile.k, design.tile.n, design.columns, design.format, design.b_layout,
          design.c_buffers, design.rounding, design.dataflow, array.rearms_barrier);

  Placement& placement = array.placement ? *array.placement : array.placement.emplace();
  numbers(placement.token_id, placement.partition_columns);
  for (const Operand operand : {Operand::a, Operand::b, Operand::c}) {
    for (ShimChannel& channel : sized(placement.channels(operand)))
      numbers(channel.column, channel.direction, channel.index);
  }
  for (CorePlacement& core : sized(placement.cores)) numbers(core.parameter_address, core.lock);
  for (SlotPlacement& slots : sized(placement.slots)) {
    numbers(slots.column, slots.pool_address);
    for (SlotChannel* channel : {&slots.fill, &slots.drain}) {
      number(channel->index);
      for (int slot = 0; slot < SlotTasks::slots; ++slot)
        numbers(channel->descriptors.at(slot), channel->locks.at(slot));
    }
  }
  if (placement.cores.empty()) {
    Shape& launch = placement.only_launch ? *placement.only_launch : placement.only_launch.emplace();
    numbers(launch.m, launch.k, launch.n);
  }
}

inline std::string write_pdi(SimulatorOptions array) {
  std::ostringstream text;
  text << pdi_tag << ' ' << array.design.device.name << ' ';
  for_each_figure(array, [&](auto value) { text << static_cast<Index>(value) << ' '; });
  return text.str();
}

// Nothing, unless it is a test's PDI for this device.
inline std::optional<SimulatorOptions> read_pdi(const std::string& pdi, const Device& device) {
  std::istringstream text(pdi.substr(std::min(pdi.find(pdi_tag), pdi.size())));
  std::string tag;
  std::string device_name;
  text >> tag >> device_name;
  if (tag != pdi_tag || device_name != device.name) return std::nullopt;
  SimulatorOptions array{.design = {.device = device}};
  for_each_figure(array, [&]<class T>(T& value) {
    Index figure = 0;
    text >> figure;
    value = static_cast<T>(figure);
  });
  return text ? std::optional(array) : std::nullopt;
}

}  // namespace xdna_gemm::stand_in
