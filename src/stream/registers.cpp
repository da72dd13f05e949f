#include "xdna_gemm/registers.hpp"

#include "src/stream/bit_field.hpp"
#include "support/fail.hpp"
#include "xdna_gemm/limits.hpp"

namespace xdna_gemm {
namespace {

constexpr BitField address_column{"column", 25, 7};
constexpr BitField address_row{"row", 20, 5};
constexpr BitField address_offset{"register offset", 0, 20};

constexpr int first_core_row = Device{}.memory_tile_rows + 1;

// Equally spaced registers, or groups of them, in one tile.
struct Bank {
  std::uint32_t base = 0;
  std::uint32_t spacing_bytes = 0;
  int count = 0;

  constexpr bool holds(std::uint32_t offset) const { return offset >= base && offset < at(count); }
  constexpr std::uint32_t at(int index) const {
    return base + spacing_bytes * static_cast<std::uint32_t>(index);
  }
  constexpr int index(std::uint32_t offset) const {
    return static_cast<int>((offset - base) / spacing_bytes);
  }
  constexpr int word(std::uint32_t offset) const {
    return static_cast<int>((offset - base) % spacing_bytes / word_bytes);
  }
};

constexpr ShimLimits shim;
constexpr Bank descriptors{0x1D000, 32, shim.descriptors};
// A control register and then a queue for each channel. Those that write to the host come first.
constexpr Bank channel_bank{0x1D200, 8, shim.write_channels + shim.read_channels};
constexpr Bank statuses{0x1D220, 4, channel_bank.count};
constexpr Bank locks{0x1F000, 16, core_locks};
constexpr Bank memory_descriptors{0xA0000, 32, memory_tile_descriptors};
constexpr Bank memory_channels{0xA0600, 8, 2 * memory_tile_channels};  // likewise; the fills come first
constexpr Bank memory_locks{0xC0000, 16, memory_tile_locks};

constexpr BitField task_descriptor{"descriptor id", 0, 4};
constexpr BitField memory_task_descriptor{"descriptor id", 0, 6};
constexpr BitField task_repeats{"repeat count", 16, 8, 1};
constexpr BitField task_token{"token flag", 31, 1};

// Words 3 to 6 of a descriptor each hold a step, and all but word 5 a wrap or an iteration count.
constexpr BitField step{"step", 0, 20, 1};
constexpr BitField wrap{"wrap", 20, 10};
constexpr BitField burst{"burst code", 30, 2};
constexpr BitField iteration_count{"iteration count", 20, 6, 1};
constexpr BitField first_iteration{"starting iteration", 26, 6};
constexpr BitField packet_flag{"packet flag", 30, 1};
constexpr std::uint32_t cache_attributes = 0x02000000;  // in word 5, as the compiler sets them
// Word 7.
constexpr BitField lock_use{"lock use", 0, 25};
constexpr BitField valid_flag{"valid flag", 25, 1};
constexpr BitField next_flag{"chain flag", 26, 1};
constexpr BitField next_descriptor{"next descriptor id", 27, 4};

ShimChannel channel_in_slot(int column, int slot) {
  return slot < shim.write_channels ? ShimChannel{column, Direction::to_host, slot}
                                    : ShimChannel{column, Direction::from_host, slot - shim.write_channels};
}

int slot_of(const ShimChannel& channel) {
  return channel.index + (channel.direction == Direction::to_host ? 0 : shim.write_channels);
}

Register identify_in_memory_tile(const TileAddress& tile) {
  using enum Register::Kind;
  const std::uint32_t offset = tile.offset;
  if (memory_descriptors.holds(offset))
    return {memory_descriptor, tile, memory_descriptors.index(offset), memory_descriptors.word(offset)};
  if (memory_channels.holds(offset) && memory_channels.word(offset) == 1) {
    const int slot = memory_channels.index(offset);
    return {.kind = memory_queue,
            .tile = tile,
            .memory_channel = {tile.column, slot < memory_tile_channels, slot % memory_tile_channels}};
  }
  if (memory_locks.holds(offset) && memory_locks.word(offset) == 0)
    return {memory_lock, tile, memory_locks.index(offset)};
  return {unknown, tile};
}

}  // namespace

TileAddress split_address(std::uint32_t address) {
  return {address_column.get(address), address_row.get(address),
          static_cast<std::uint32_t>(address_offset.get(address))};
}

std::uint32_t join_address(const TileAddress& address) {
  return address_column.put(address.column) | address_row.put(address.row) |
         address_offset.put(address.offset);
}

Register identify_register(std::uint32_t address) {
  using enum Register::Kind;
  const TileAddress tile = split_address(address);
  const auto [column, row, offset] = tile;
  if (offset % word_bytes != 0) return {unknown, tile};
  if (row == 0 && descriptors.holds(offset)) {
    return {descriptor, tile, descriptors.index(offset), descriptors.word(offset)};
  }
  if (row == 0 && channel_bank.holds(offset)) {
    return {.kind = channel_bank.word(offset) == 0 ? control : queue,
            .tile = tile,
            .channel = channel_in_slot(column, channel_bank.index(offset))};
  }
  if (row == 0 && statuses.holds(offset)) {
    return {.kind = status, .tile = tile, .channel = channel_in_slot(column, statuses.index(offset))};
  }
  if (row == memory_tile_row) return identify_in_memory_tile(tile);
  if (row < first_core_row) return {unknown, tile};
  if (offset < CoreLimits{}.memory_bytes) return {core_memory, tile};
  if (locks.holds(offset) && locks.word(offset) == 0) return {core_lock, tile, locks.index(offset)};
  return {unknown, tile};
}

std::uint32_t descriptor_address(int column, int id, int word) {
  return join_address({column, 0, descriptors.at(id) + static_cast<std::uint32_t>(word * word_bytes)});
}

std::uint32_t control_address(const ShimChannel& channel) {
  return join_address({channel.column, 0, channel_bank.at(slot_of(channel))});
}

std::uint32_t status_address(const ShimChannel& channel) {
  return join_address({channel.column, 0, statuses.at(slot_of(channel))});
}

std::uint32_t queue_address(const ShimChannel& channel) { return control_address(channel) + word_bytes; }

std::uint32_t core_lock_address(int column, int row, int lock) {
  return join_address({column, row, locks.at(lock)});
}

std::uint32_t memory_descriptor_address(int column, int id, int word) {
  return join_address(
      {column, memory_tile_row, memory_descriptors.at(id) + static_cast<std::uint32_t>(word * word_bytes)});
}

std::uint32_t memory_queue_address(const MemoryChannel& channel) {
  const int slot = channel.index + (channel.fills ? 0 : memory_tile_channels);
  return join_address({channel.column, memory_tile_row, memory_channels.at(slot)}) + word_bytes;
}

std::uint32_t memory_lock_address(int column, int lock) {
  return join_address({column, memory_tile_row, memory_locks.at(lock)});
}

std::string to_string(const MemoryChannel& channel) {
  return fmt::format("memory {} {} {}", channel.column, channel.fills ? "write" : "read", channel.index);
}

std::string to_string(const ShimChannel& channel) {
  return fmt::format("shim {} {} {}", channel.column,
                     channel.direction == Direction::to_host ? "write" : "read", channel.index);
}

std::string to_string(const Register& target) {
  using enum Register::Kind;
  const auto [column, row, offset] = target.tile;
  switch (target.kind) {
    case descriptor:
      return fmt::format("shim {} descriptor {} word {}", column, target.id, target.word);
    case control:
      return to_string(target.channel) + " control";
    case queue:
      return to_string(target.channel) + " queue";
    case status:
      return to_string(target.channel) + " status";
    case core_memory:
      return fmt::format("tile ({}, {}) memory {:#x}", column, row, offset);
    case memory_descriptor:
      return fmt::format("memory {} descriptor {} word {}", column, target.id, target.word);
    case memory_queue:
      return to_string(target.memory_channel) + " queue";
    case memory_lock:
    case core_lock:
      return fmt::format("tile ({}, {}) lock {}", column, row, target.id);
    case unknown:
      break;
  }
  return fmt::format("tile ({}, {}) offset {:#x}", column, row, offset);
}

Task decode_task(std::uint32_t value) {
  return {task_descriptor.get(value), task_repeats.get(value), task_token.get(value) != 0};
}

std::uint32_t encode_task(const Task& task) {
  return task_descriptor.put(task.descriptor) | task_repeats.put(task.repeats) | task_token.put(task.token);
}

Task decode_memory_task(std::uint32_t value) {
  return {memory_task_descriptor.get(value), task_repeats.get(value), task_token.get(value) != 0};
}

std::uint32_t encode_memory_task(const Task& task) {
  return memory_task_descriptor.put(task.descriptor) | encode_task({0, task.repeats, task.token});
}

Descriptor decode_descriptor(const DescriptorWords& words) {
  return {
      .length = words[0],
      .address = words[descriptor_address_word],
      .wraps = {wrap.get(words[3]), wrap.get(words[4])},
      .steps = {step.get(words[3]), step.get(words[4]), step.get(words[5])},
      .iterations = iteration_count.get(words[6]),
      .iteration_step = step.get(words[6]),
      .burst_code = burst.get(words[4]),
      .valid = valid_flag.get(words[7]) != 0,
      .next = next_flag.get(words[7]) != 0 ? std::optional(next_descriptor.get(words[7])) : std::nullopt,
      .has_extras =
          packet_flag.get(words[2]) != 0 || first_iteration.get(words[6]) != 0 || lock_use.get(words[7]) != 0,
  };
}

DescriptorWords encode_descriptor(const Descriptor& descriptor) {
  if (descriptor.has_extras) {
    fail(ErrorCode::invalid_argument,
         "a descriptor's packets, locks and starting iteration cannot be encoded");
  }
  return {
      BitField{"length", 0, 32}.put(descriptor.length),
      descriptor.address,
      0,
      wrap.put(descriptor.wraps[0]) | step.put(descriptor.steps[0]),
      burst.put(descriptor.burst_code) | wrap.put(descriptor.wraps[1]) | step.put(descriptor.steps[1]),
      cache_attributes | step.put(descriptor.steps[2]),
      iteration_count.put(descriptor.iterations) | step.put(descriptor.iteration_step),
      valid_flag.put(descriptor.valid) | next_flag.put(descriptor.next.has_value()) |
          next_descriptor.put(descriptor.next.value_or(0)),
  };
}

Descriptor make_descriptor(const Pattern& pattern, Index element_bytes, const Device& device) {
  if (const auto violation = shim_violation(pattern, element_bytes, device)) {
    fail(ErrorCode::illegal_design, "a shim cannot make this transfer: {}", to_string(*violation));
  }
  const auto step_of = [&](std::size_t loop) {
    return pattern.sizes[loop] == 1 ? 1 : pattern.strides[loop] * element_bytes / word_bytes;
  };
  const auto [repeats, tiles, runs, run] = pattern.sizes;
  const Index run_words = run * element_bytes / word_bytes;
  const bool dense_run = run == 1 || pattern.strides[3] == 1;
  if (!dense_run && element_bytes != word_bytes) {
    fail(ErrorCode::illegal_design, "a shim can step through a run only word by word");
  }
  Descriptor descriptor{
      .length = tiles * runs * run_words,
      .address = static_cast<std::uint32_t>(pattern.offset) * static_cast<std::uint32_t>(element_bytes),
      .burst_code = device.stream.burst_code};
  if (pattern.strides[0] != 0) {
    descriptor.iterations = repeats;
    descriptor.iteration_step = step_of(0);
  }
  const bool contiguous =
      dense_run && (runs == 1 || step_of(2) == run_words) && (tiles == 1 || step_of(1) == runs * run_words);
  if (!contiguous) {
    descriptor.wraps = {run_words, runs};
    descriptor.steps = {dense_run ? 1 : step_of(3), step_of(2), step_of(1)};
  }
  return descriptor;
}

std::optional<Pattern> word_pattern(const Descriptor& descriptor, Index repeats) {
  const bool advances = descriptor.iterations > 1;
  if (descriptor.length == 0 || (advances && repeats > descriptor.iterations)) return std::nullopt;
  Pattern pattern{.sizes = {repeats, 1, 1, 1},
                  .strides = {advances ? descriptor.iteration_step : 0, 0, 0, 1}};
  Index remaining = descriptor.length;
  for (std::size_t level = 0; level < descriptor.steps.size() && remaining > 1; ++level) {
    const bool wraps = level < descriptor.wraps.size() && descriptor.wraps[level] != 0;
    const Index size = wraps ? std::min(descriptor.wraps[level], remaining) : remaining;
    if (remaining % size != 0) return std::nullopt;
    remaining /= size;
    pattern.sizes[3 - level] = size;
    pattern.strides[3 - level] = descriptor.steps[level];
  }
  return pattern;
}

}  // namespace xdna_gemm
