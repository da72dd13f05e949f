#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "gemm/plan_report.hpp"
#include "gemm/tuning.hpp"
#include "xdna_gemm/layout.hpp"
#include "xdna_gemm/schedule.hpp"

namespace xdna_gemm::cli {
namespace {

double mebibytes(Index bytes) { return static_cast<double>(bytes) / (1 << 20); }

void print_design(const Design& design) {
  const MemoryUse memory = memory_use(design);
  fmt::print("design    {}\n", to_string(design));
  fmt::print("memory    {} of {} bytes on a core, {} of {} on a memory tile\n", memory.core_bytes,
             design.device.core.memory_bytes, memory.memory_tile_bytes, design.device.memory_tile_bytes);
}

void print_schedule(Shape launch, const Design& design) {
  fmt::print("\nschedule of {}, in {}\n", to_string(launch), schedule_units(design));
  constexpr std::string_view row = "{:<7} {:>10} {:>10}  {:<24} {}\n";
  fmt::print(row, "stream", "descriptor", "offset", "sizes", "strides");
  for (const ScheduleEvent& event : make_schedule(launch, design)) {
    if (const auto* wait = std::get_if<Wait>(&event)) {
      fmt::print("wait for C{}\n", wait->stream);
      continue;
    }
    if (const auto* tasks = std::get_if<SlotTasks>(&event)) {
      fmt::print("slots for B{}: a ring of {} words, filled {} and drained {} times\n", tasks->stream,
                 tasks->ring_words, tasks->fills, tasks->drains);
      continue;
    }
    const auto& [operand, stream, descriptor, pattern] = std::get<Transfer>(event);
    fmt::print(row, fmt::format("{}{}", to_string(operand), stream), descriptor, pattern.offset,
               fmt::format("{}", fmt::join(pattern.sizes, " ")), fmt::join(pattern.strides, " "));
  }
}

void print_schedules(const Plan& plan) {
  for (const LaunchKind& kind : launch_kinds(plan)) print_schedule(kind.first.problem, plan.design);
}

void print_launch_kinds(const Plan& plan) {
  fmt::print("\n{:>7}  {:<20} {:>7} {:>14} {:>7} {:>7} {:>7}\n", "count", "launch", "K tiles",
             "C tiles a core", "A MiB", "B MiB", "C MiB");
  for (const auto& [launch, count] : launch_kinds(plan)) {
    const LaunchBytes bytes = launch_bytes(launch.problem, plan.design);
    fmt::print("{:>7}  {:<20} {:>7} {:>14} {:>7.2f} {:>7.2f} {:>7.2f}\n", count, to_string(launch.problem),
               launch.runtime_parameters.k_tiles, launch.runtime_parameters.c_tiles_per_core,
               mebibytes(bytes.a), mebibytes(bytes.b), mebibytes(bytes.c));
    if (const std::string route = describe_slots(launch.problem, plan.design); !route.empty())
      fmt::print("{:>7}  {}\n", "", route);
  }
}

}  // namespace

std::string_view schedule_units(const Design& design) {
  return operand_layout(Operand::b, design.block(), design).unit_bytes() == 1 ? "elements, and bytes for B"
                                                                              : "elements";
}

std::string describe_slots(Shape launch, const Design& design) {
  for (const ScheduleEvent& event : make_schedule(launch, design)) {
    const auto* const tasks = std::get_if<SlotTasks>(&event);
    if (tasks == nullptr) continue;
    const Shape blocks = count_blocks(launch, design);
    return fmt::format("B is {} {} slots of {:.1f} KiB on each memory tile, and is read {}",
                       tasks->fills == blocks.n ? "resident in" : "streamed through", SlotTasks::slots,
                       static_cast<double>(tasks->first_word(1) * word_bytes) / 1024,
                       tasks->uses == blocks.m ? "once" : fmt::format("{} times", blocks.m));
  }
  return {};
}

std::string listed_roles(const Product& gemm) {
  return fmt::format("{}", fmt::join(gemm.role_names(), ", "));
}

void print_plan_text(const Plan& plan, bool transfers) {
  print_design(plan.design);
  fmt::print("problem   {}, {:.2f} GFLOP\n", to_string(plan.problem), plan.problem.flops() / 1e9);
  fmt::print("padded    {}, {:.1f}% of the work is padding\n", to_string(plan.padded),
             100 * padding_waste(plan));
  fmt::print("launches  {}\n", plan.launches.size());
  if (plan.split_reason) {
    fmt::print("split     M, K and N into {}, {} and {} parts: {}\n", plan.grid.m, plan.grid.k, plan.grid.n,
               to_string(*plan.split_reason));
  }
  if (plan.launches.empty()) return;
  fmt::print("estimate  {}\n", describe_estimate(estimate_plan(plan)));
  print_launch_kinds(plan);
  if (transfers) print_schedules(plan);
}

void print_step_text(const Step& step, bool transfers) {
  print_design(step.design);
  if (const auto& model = step.model) {
    fmt::print("model     {} layers, {} channels, vocabulary {} padded to {}, {} tokens a step\n",
               model->layers(), model->channels, model->vocabulary, model->padded_vocabulary, step.tokens);
  }
  fmt::print("step      {} GEMMs in {} launches, {:.1f} GFLOP, {:.1f}% of the work is padding\n", step.calls,
             step.launches, step.flops / 1e9, 100 * step.padding_waste());
  fmt::print("estimate  {}\n", describe_estimate(step.estimate));
  fmt::print("rate      {:.2f} TFLOP/s by that estimate, with padding as lost time\n\n",
             step.flops / step.estimate.seconds / 1e12);
  constexpr std::string_view row = "{:<18} {:<18} {:>6} {:>8} {:>5}  {}\n";
  fmt::print(row, "problem", "padded", "waste", "launches", "calls", "roles");
  for (const auto& [gemm, plan] : step.gemms) {
    fmt::print(row, to_string(plan.problem), plan.padded == plan.problem ? "-" : to_string(plan.padded),
               fmt::format("{:.1f}%", 100 * padding_waste(plan)), plan.launches.size(), gemm.calls(),
               listed_roles(gemm));
  }
  if (transfers) std::ranges::for_each(step.gemms, print_schedules, &PlannedGemm::plan);
}

}  // namespace xdna_gemm::cli
