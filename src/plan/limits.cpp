#include "xdna_gemm/limits.hpp"

#include <fmt/format.h>

#include <array>
#include <cstddef>
#include <initializer_list>
#include <string_view>

#include "src/base/saturating.hpp"
#include "src/dataflow/dataflow.hpp"
#include "src/plan/geometry.hpp"

namespace xdna_gemm {
namespace {

// In the order of Limit. Each takes the figure and then the bound.
constexpr std::array<std::string_view, 17> messages{
    "a buffer of {} words is over a core DMA's limit of {}",
    "a core needs {} bytes and has {}",
    "a memory tile needs {} bytes and has {}",
    "a size of {} is under the least of {}",
    "an offset of {} elements is under the least of {}",
    "a stride of {} elements is under the least of {}",
    "an offset, run or stride of {} bytes is not whole {}-byte words",
    "a run of {} words is over a shim's limit of {}",
    "{} runs in one tile are over a shim's limit of {}",
    "{} repeats are over a shim's limit of {}",
    "a stride of {} words is over a shim's limit of {}",
    "a length of {} words is over a shim's limit of {}",
    "{} row blocks are over a launch's limit of {}",
    "a buffer of {} bytes is over a launch's limit of {}",
    "{} bytes of DMA traffic are over a launch's limit of {}",
    "{} transfers are over the {} that a shim's queue holds",
    "{} turns of a ring of slots are over a memory tile's limit of {}",
};
static_assert(messages.size() == static_cast<std::size_t>(Limit::slot_turn_count) + 1);

std::optional<Violation> first_exceeded(std::initializer_list<Violation> candidates) {
  for (const Violation& candidate : candidates) {
    if (candidate.figure > candidate.bound) return candidate;
  }
  return std::nullopt;
}

// Only the repeats may stand still. Here and below, a stride whose size is 1 is never taken, so is ignored.
std::optional<Violation> sign_violation(const Pattern& pattern) {
  if (pattern.offset < 0) return Violation{Limit::min_offset_elements, pattern.offset, 0};
  for (std::size_t loop = 0; loop < pattern.sizes.size(); ++loop) {
    const Index least_stride = loop == 0 ? 0 : 1;
    if (pattern.sizes[loop] < 1) return Violation{Limit::min_size_count, pattern.sizes[loop], 1};
    if (pattern.sizes[loop] > 1 && pattern.strides[loop] < least_stride) {
      return Violation{Limit::min_stride_elements, pattern.strides[loop], least_stride};
    }
  }
  return std::nullopt;
}

// A DMA moves whole words, which is why it cannot transpose bf16.
std::optional<Violation> addressing_violation(const Pattern& pattern, Index element_bytes,
                                              const ShimLimits& shim) {
  const auto misaligned = [&](Index elements) -> std::optional<Violation> {
    if (elements % word_bytes * (element_bytes % word_bytes) % word_bytes == 0) return std::nullopt;
    return Violation{Limit::alignment_bytes, saturating_product(elements, element_bytes), word_bytes};
  };
  const bool dense_run = pattern.strides.back() == 1;
  if (auto violation = misaligned(pattern.offset)) return violation;
  if (auto violation = misaligned(dense_run ? pattern.sizes.back() : 1)) return violation;
  for (std::size_t loop = 0; loop < pattern.sizes.size() - (dense_run ? 1 : 0); ++loop) {
    if (pattern.sizes[loop] == 1) continue;
    if (auto violation = misaligned(pattern.strides[loop])) return violation;
    const Index words = saturating_product(pattern.strides[loop], element_bytes) / word_bytes;
    if (words > shim.max_stride_words) return Violation{Limit::stride_words, words, shim.max_stride_words};
  }
  return std::nullopt;
}

// Whether each repeat is one unbroken range, which a descriptor states by its length alone.
bool is_contiguous(const Pattern& pattern) {
  Index covered = 1;
  for (std::size_t loop = pattern.sizes.size() - 1; loop > 0; --loop) {
    if (pattern.sizes[loop] > 1 && pattern.strides[loop] != covered) return false;
    covered = saturating_product(covered, pattern.sizes[loop]);
  }
  return true;
}

std::optional<Violation> size_violation(const Pattern& pattern, Index element_bytes, const ShimLimits& shim) {
  const auto [repeats, tiles, runs, run] = pattern.sizes;
  const Index run_words = saturating_product(run, element_bytes) / word_bytes;
  const Index length_words = saturating_product(saturating_product(tiles, runs), run_words);
  if (auto violation = first_exceeded({{Limit::repeat_count, repeats, shim.max_repeats},
                                       {Limit::length_words, length_words, shim.max_length_words}})) {
    return violation;
  }
  if (is_contiguous(pattern)) return std::nullopt;
  return first_exceeded(
      {{Limit::run_words, run_words, shim.max_run_words}, {Limit::run_count, runs, shim.max_runs}});
}

std::optional<Violation> transfer_violation(const LaunchLoad& load, const Device& device) {
  for (const Operand operand : all_operands) {
    if (auto violation = shim_violation(load[operand].transfer, load[operand].layout.unit_bytes(), device)) {
      violation->operand = operand;
      return violation;
    }
  }
  return std::nullopt;
}

LaunchBytes bytes_of(const LaunchLoad& load) {
  const auto& [a, b, c] = load.values;
  return {a.layout.bytes(), b.layout.bytes(), c.layout.bytes(),
          saturating_sum(saturating_sum(a.traffic_bytes(), b.traffic_bytes()), c.traffic_bytes())};
}

}  // namespace

std::string to_string(const Violation& violation) {
  const std::string text = fmt::format(fmt::runtime(messages.at(static_cast<std::size_t>(violation.limit))),
                                       violation.figure, violation.bound);
  return violation.operand ? fmt::format("for {}, {}", to_string(*violation.operand), text) : text;
}

std::optional<Violation> shim_violation(const Pattern& pattern, Index element_bytes, const Device& device) {
  if (element_bytes < 1) return Violation{Limit::min_size_count, element_bytes, 1};
  if (auto violation = sign_violation(pattern)) return violation;
  if (auto violation = size_violation(pattern, element_bytes, device.shim)) return violation;
  return addressing_violation(pattern, element_bytes, device.shim);
}

std::optional<Violation> tile_violation(const Design& design) {
  const MemoryUse memory = memory_use(design);
  const Device& device = design.device;
  const PerOperand<Index> buffer_bytes = rules_of(design).core_buffer_bytes(design);
  const auto buffer = [&](Operand operand) {
    return Violation{Limit::core_buffer_words, buffer_bytes[operand] / word_bytes,
                     device.core.max_buffer_words, operand};
  };
  if (auto violation = first_exceeded({
          buffer(Operand::a),
          buffer(Operand::b),
          buffer(Operand::c),
          {Limit::core_memory_bytes, memory.core_bytes, device.core.memory_bytes},
          {Limit::memory_tile_bytes, memory.memory_tile_bytes, device.memory_tile_bytes},
      })) {
    return violation;
  }
  // The smallest launch in which no transfer is contiguous, and so exempt from the limits on sizes.
  return transfer_violation(load_of(scaled({1, 2, 2}, design.block()), design), device);
}

std::optional<Violation> launch_violation(Shape launch, const Design& design) {
  count_blocks(launch, design);
  if (auto violation = tile_violation(design)) return violation;
  return extent_violation(launch, design);
}

std::optional<Violation> extent_violation(Shape launch, const Design& design) {
  const LaunchLoad load = load_of(launch, design);
  if (auto violation = transfer_violation(load, design.device)) return violation;
  const LaunchBytes bytes = bytes_of(load);
  const MemoryTileLimits& tasks = design.device.memory_tile;
  return first_exceeded({
      {Limit::launch_buffer_bytes, bytes.a, max_launch_buffer_bytes, Operand::a},
      {Limit::launch_buffer_bytes, bytes.b, max_launch_buffer_bytes, Operand::b},
      {Limit::launch_buffer_bytes, bytes.c, max_launch_buffer_bytes, Operand::c},
      {Limit::launch_traffic_bytes, bytes.traffic, max_launch_traffic_bytes},
      {Limit::launch_row_blocks, launch.m / design.block().m, max_launch_row_blocks},
      {Limit::queued_transfer_count, load[Operand::b].queued_transfers, design.device.shim.max_queued_tasks,
       Operand::b},
      {Limit::slot_turn_count, load.slots ? load.slots->drains : 0,
       tasks.max_queued_tasks * tasks.max_task_runs, Operand::b},
  });
}

LaunchBytes launch_bytes(Shape launch, const Design& design) {
  count_blocks(launch, design);
  return bytes_of(load_of(launch, design));
}

}  // namespace xdna_gemm
