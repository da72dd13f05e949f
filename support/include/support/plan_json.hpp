// The JSON spelling of a plan's parts, for every writer of them.
// docs/planning.md lists the fields, and scripts depend on their names.
#pragma once

#include <nlohmann/json.hpp>
#include <variant>

#include "xdna_gemm/cost.hpp"
#include "xdna_gemm/layout.hpp"
#include "xdna_gemm/named_options.hpp"
#include "xdna_gemm/plan.hpp"
#include "xdna_gemm/schedule.hpp"
#include "xdna_gemm/workload.hpp"

namespace xdna_gemm {

using OrderedJson = nlohmann::ordered_json;

inline constexpr int plan_json_version = 1;

inline void to_json(OrderedJson& json, const Shape& shape) { json = {shape.m, shape.k, shape.n}; }

inline void to_json(OrderedJson& json, const Design& design) {
  for (const DesignOption& option : design_options()) {
    const std::string text = option.get(design);
    using enum DesignOption::Type;
    json[std::string(option.name)] = option.type == number  ? OrderedJson(std::stoi(text))
                                     : option.type == shape ? OrderedJson(parse_shape(text))
                                                            : OrderedJson(text);
  }
}

inline void to_json(OrderedJson& json, const Launch& launch) {
  const RuntimeParameters& parameters = launch.runtime_parameters;
  json = {{"origin", launch.origin},
          {"problem", launch.problem},
          {"tiles", launch.tiles},
          {"runtime_parameters", {parameters.k_tiles, parameters.c_tiles_per_core}}};
}

inline void to_json(OrderedJson& json, const Transfer& transfer) {
  json = {{"operand", to_string(transfer.operand)}, {"stream", transfer.stream},
          {"descriptor", transfer.descriptor},      {"offset", transfer.pattern.offset},
          {"sizes", transfer.pattern.sizes},        {"strides", transfer.pattern.strides}};
}

inline void to_json(OrderedJson& json, const SlotTasks& tasks) {
  json = {{"stream", tasks.stream}, {"slots", SlotTasks::slots}, {"ring_words", tasks.ring_words},
          {"uses", tasks.uses},     {"fills", tasks.fills},      {"drains", tasks.drains}};
}

inline void to_json(OrderedJson& json, const OperandLayout& layout) {
  json = {{"storage", to_string(layout.storage)},
          {"rows", layout.rows},
          {"cols", layout.cols},
          {"transposed", layout.transposed},
          {"pitch", layout.pitch}};
}

inline void to_json(OrderedJson& json, const Estimate& estimate) {
  json = {{"seconds", estimate.seconds},
          {"bottleneck", to_string(bottleneck(estimate))},
          {"dispatch_seconds", estimate.dispatch_seconds},
          {"arithmetic_seconds", estimate.arithmetic_seconds},
          {"tile_overhead_seconds", estimate.tile_overhead_seconds},
          {"dma_seconds", estimate.dma_seconds},
          {"dram_seconds", estimate.dram_seconds}};
}

// The fields "transfers", "waits" and "slot_tasks". A wait keeps its place by counting the transfers before
// it.
inline OrderedJson schedule_json(const Schedule& schedule) {
  OrderedJson transfers = OrderedJson::array();
  OrderedJson waits = OrderedJson::array();
  OrderedJson slot_tasks = OrderedJson::array();
  for (const ScheduleEvent& event : schedule) {
    if (const auto* wait = std::get_if<Wait>(&event)) {
      waits.push_back({{"stream", wait->stream}, {"after_transfers", transfers.size()}});
    } else if (const auto* tasks = std::get_if<SlotTasks>(&event)) {
      slot_tasks.push_back(*tasks);
    } else {
      transfers.push_back(std::get<Transfer>(event));
    }
  }
  return {{"transfers", std::move(transfers)},
          {"waits", std::move(waits)},
          {"slot_tasks", std::move(slot_tasks)}};
}

// Everything but the design, which plans may share, and the launches, which may be too many to hold as JSON.
inline OrderedJson plan_summary_json(const Plan& plan) {
  return {{"problem", plan.problem},
          {"padded", plan.padded},
          {"padding_waste", padding_waste(plan)},
          {"grid", plan.grid},
          {"split_reason", plan.split_reason ? OrderedJson(to_string(*plan.split_reason)) : OrderedJson()}};
}

}  // namespace xdna_gemm
