// The registers that an instruction stream writes, which are the same on npu1 and npu2. Every bit layout is
// stated once, behind these functions, for the encoder, the lint and the simulator.
#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "xdna_gemm/export.h"
#include "xdna_gemm/schedule.hpp"

namespace xdna_gemm {

// Row 0 is the shims; above it are the memory tiles, then the cores.
struct TileAddress {
  int column = 0;
  int row = 0;
  std::uint32_t offset = 0;  // in bytes; a core's data memory starts at 0
  friend bool operator==(const TileAddress&, const TileAddress&) = default;
};

XDNA_GEMM_API TileAddress split_address(std::uint32_t address);
XDNA_GEMM_API std::uint32_t join_address(const TileAddress& address);

// The values are those of a wait op.
enum class Direction { to_host = 0, from_host = 1 };

constexpr Direction direction_of(Operand operand) {
  return operand == Operand::c ? Direction::to_host : Direction::from_host;
}

struct ShimChannel {
  int column = 0;
  Direction direction = Direction::to_host;
  int index = 0;
  friend auto operator<=>(const ShimChannel&, const ShimChannel&) = default;
};

XDNA_GEMM_API std::string to_string(const ShimChannel& channel);  // such as "shim 2 read 0"

inline constexpr int memory_tile_row = 1;
inline constexpr int memory_tile_channels = 6;  // each way
inline constexpr int memory_tile_descriptors = 48;
inline constexpr int memory_tile_locks = 64;

struct MemoryChannel {
  int column = 0;
  bool fills = false;  // it writes the tile's memory; if not, it reads it
  int index = 0;

  // Even channels have the lower half of the descriptors, and odd ones the upper.
  constexpr bool reaches(int descriptor) const {
    return descriptor >= 0 && descriptor / (memory_tile_descriptors / 2) == index % 2;
  }
  friend auto operator<=>(const MemoryChannel&, const MemoryChannel&) = default;
};

XDNA_GEMM_API std::string to_string(const MemoryChannel& channel);  // such as "memory 2 write 5"

inline constexpr std::size_t descriptor_words = 8;
inline constexpr int descriptor_address_word = 1;  // the one that a patch names
inline constexpr int core_locks = 16;

// What an address names, on a device with one row of memory tiles.
struct Register {
  enum class Kind {
    unknown,
    descriptor,
    control,
    queue,
    core_memory,
    core_lock,
    status,
    memory_descriptor,
    memory_queue,
    memory_lock
  };
  Kind kind = Kind::unknown;
  TileAddress tile;
  int id = 0;                    // of a descriptor or a lock
  int word = 0;                  // within a descriptor
  ShimChannel channel;           // of a control register, a queue or a status register
  MemoryChannel memory_channel;  // of a memory tile's queue
};

XDNA_GEMM_API Register identify_register(std::uint32_t address);
XDNA_GEMM_API std::string to_string(const Register& target);

XDNA_GEMM_API std::uint32_t descriptor_address(int column, int id, int word = 0);
XDNA_GEMM_API std::uint32_t control_address(const ShimChannel& channel);
XDNA_GEMM_API std::uint32_t queue_address(const ShimChannel& channel);
XDNA_GEMM_API std::uint32_t status_address(const ShimChannel& channel);
XDNA_GEMM_API std::uint32_t core_lock_address(int column, int row, int lock);
XDNA_GEMM_API std::uint32_t memory_descriptor_address(int column, int id, int word = 0);
XDNA_GEMM_API std::uint32_t memory_queue_address(const MemoryChannel& channel);
XDNA_GEMM_API std::uint32_t memory_lock_address(int column, int lock);

// A control register holds the id that routes its channel's tokens to the firmware.
inline constexpr int max_token_id = 31;
constexpr std::uint32_t encode_token_id(int id) { return static_cast<std::uint32_t>(id) << 8; }
inline constexpr std::uint32_t token_id_mask = encode_token_id(max_token_id);
constexpr int decode_token_id(std::uint32_t control) {
  return static_cast<int>((control & token_id_mask) >> 8);
}

// What a write to a queue asks for.
struct Task {
  int descriptor = 0;
  Index repeats = 1;   // how many times the descriptor runs, from 1 to 256
  bool token = false;  // raised when the last repeat ends
  friend bool operator==(const Task&, const Task&) = default;
};

XDNA_GEMM_API Task decode_task(std::uint32_t value);
XDNA_GEMM_API std::uint32_t encode_task(const Task& task);
// A memory tile has more descriptors, and repeats the whole chain that a task starts.
XDNA_GEMM_API Task decode_memory_task(std::uint32_t value);
XDNA_GEMM_API std::uint32_t encode_memory_task(const Task& task);

// A shim's buffer descriptor, in words. In repeat r, word i of `length` lies this far from the buffer
// address:
//   (r % iterations) iteration_step + (i % wraps[0]) steps[0] + (i / wraps[0] % wraps[1]) steps[1]
//   + i / (wraps[0] wraps[1]) steps[2],   where a wrap of 0 never wraps.
struct Descriptor {
  Index length = 0;
  std::uint32_t address = 0;  // the low bits, in bytes, until a patch replaces them
  std::array<Index, 2> wraps{0, 0};
  std::array<Index, 3> steps{1, 1, 1};
  Index iterations = 1;
  Index iteration_step = 1;
  int burst_code = 0;
  bool valid = true;
  std::optional<int> next = {};  // the descriptor that runs after this one
  bool has_extras = false;       // packets, locks or a starting iteration, which are decoded no further
  friend bool operator==(const Descriptor&, const Descriptor&) = default;
};

using DescriptorWords = std::array<std::uint32_t, descriptor_words>;

XDNA_GEMM_API Descriptor decode_descriptor(const DescriptorWords& words);
// Throws if a figure does not fit its field.
XDNA_GEMM_API DescriptorWords encode_descriptor(const Descriptor& descriptor);

// The descriptor that walks `pattern` when it is queued with pattern.sizes[0] repeats. Throws if a shim
// cannot.
XDNA_GEMM_API Descriptor make_descriptor(const Pattern& pattern, Index element_bytes, const Device& device);

// The walk of a queued descriptor, in words from offset 0. There is none if it stops partway through a loop,
// or if the repeats outnumber several iterations.
XDNA_GEMM_API std::optional<Pattern> word_pattern(const Descriptor& descriptor, Index repeats);

struct LockUse {
  int lock = 0;
  int count = 1;
  friend bool operator==(const LockUse&, const LockUse&) = default;
};

// A memory tile's buffer descriptor, for one unbroken run of words. It waits until it can take `acquire` from
// a lock, moves the words, and adds `release` to a lock.
struct MemoryDescriptor {
  Index address_words = 0;  // in the tile's own memory; its neighbours' lie below and above that
  Index length = 0;
  std::optional<LockUse> acquire;
  std::optional<LockUse> release;
  std::optional<int> next;
  bool valid = true;
  bool has_extras = false;  // loops, padding, packets, a neighbour's lock or another kind of lock use
  friend bool operator==(const MemoryDescriptor&, const MemoryDescriptor&) = default;
};

inline constexpr std::uint32_t memory_address_mask = 0x7FFFF;  // in its descriptor_address_word

XDNA_GEMM_API MemoryDescriptor decode_memory_descriptor(const DescriptorWords& words);
// Throws if a figure does not fit its field.
XDNA_GEMM_API DescriptorWords encode_memory_descriptor(const MemoryDescriptor& descriptor);

}  // namespace xdna_gemm
