// Where a stream's header and ops keep their fields, for both the decoder and the assembler.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "src/stream/bit_field.hpp"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm::layout {

// Words 0 and 1 hold the fields below, word 2 counts the ops, and word 3 the bytes.
inline constexpr std::size_t header_words = 4;
inline constexpr BitField version{"version", 0, 16};  // the major number is the low byte
inline constexpr int version_0_1 = 0x0100;
inline constexpr int version_1_0 = 0x0001;
inline constexpr BitField generation{"generation", 16, 8};
inline constexpr BitField rows{"row count", 24, 8};
inline constexpr BitField columns{"column count", 0, 8};
inline constexpr BitField memory_tile_rows{"memory tile row count", 8, 8};

inline constexpr BitField opcode{"opcode", 0, 8};
inline constexpr std::uint32_t write = 0x00;
inline constexpr std::uint32_t block_write = 0x01;
inline constexpr std::uint32_t masked_write = 0x03;
inline constexpr std::uint32_t poll = 0x04;
inline constexpr std::uint32_t busy_poll = 0x07;
inline constexpr std::uint32_t wait = 0x80;
inline constexpr std::uint32_t patch = 0x81;

// Words 2 and 3 of a wait.
inline constexpr BitField wait_direction{"direction", 0, 8};
inline constexpr BitField wait_row{"row", 8, 8};
inline constexpr BitField wait_column{"column", 16, 8};
inline constexpr BitField wait_rows{"row count", 8, 8};
inline constexpr BitField wait_columns{"column count", 16, 8};
inline constexpr BitField wait_channel{"channel", 24, 8};

inline constexpr BitField queued_tasks{"queue size", 20, 3};  // in a channel's status register

inline constexpr BitField short_patch_argument{"argument", 0, 8};  // in version 1.0
inline constexpr int host_address_bits = 48;

struct Extent {
  std::size_t least_words = 0;
  std::size_t size_word = 0;  // the word that gives the op's bytes; 0 if its length is fixed
};

struct OpFormat {
  std::uint32_t opcode = 0;
  std::string_view name;
  Extent v0_1;
  Extent v1_0;

  constexpr Extent extent(StreamVersion of) const { return of == StreamVersion::v0_1 ? v0_1 : v1_0; }
};

inline constexpr Extent custom{2, 1};  // every opcode from `wait` up

inline constexpr std::array<OpFormat, 19> op_formats{{
    {write, "write", {6, 5}, {3}},
    {block_write, "block write", {4, 3}, {3, 2}},
    {0x02, "block set", {4, 3}, {3, 2}},
    {masked_write, "masked write", {7, 6}, {4}},
    {poll, "poll", {7, 6}, {4}},
    {0x05, "no-op", {1}, {1}},
    {0x06, "preemption point", {1}, {1}},
    {busy_poll, "busy poll", {7, 6}, {4}},
    {0x08, "load PDI", {4}, {4}},
    {0x09, "load program memory", {2}, {2}},
    {0x0A, "create scratchpad", {4}, {4}},
    {0x0B, "update state table", {2}, {2}},
    {0x0C, "update register", {3}, {3}},
    {0x0D, "update scratchpad", {1}, {1}},
    {wait, "wait", {4, 1}, {4, 1}},
    {patch, "address patch", {12, 1}, {6, 1}},
    {0x82, "read registers", custom, custom},
    {0x83, "record timer", custom, custom},
    {0x84, "merged wait", custom, custom},
}};

// None for an opcode whose length is not known.
constexpr std::optional<OpFormat> find_format(std::uint32_t first_word) {
  const auto code = static_cast<std::uint32_t>(opcode.get(first_word));
  for (const OpFormat& format : op_formats) {
    if (format.opcode == code) return format;
  }
  if (code >= wait) return OpFormat{code, "custom op", custom, custom};
  return std::nullopt;
}

}  // namespace xdna_gemm::layout
