// Numbers as binary files store them.
#pragma once

#include <bit>
#include <cstdint>
#include <span>

#include "xdna_gemm/file.hpp"

namespace xdna_gemm::io {

static_assert(std::endian::native == std::endian::little, "floats and lengths are copied as they are stored");

enum class FloatType { f16, bf16, f32, f64 };

constexpr std::size_t size_bytes(FloatType type) {
  return type == FloatType::f64 ? 8 : type == FloatType::f32 ? 4 : 2;
}

// Fills `values` from the file. Only f64 is rounded, to nearest.
void read_floats(const InputFile& file, std::uint64_t offset_bytes, FloatType type, std::endian order,
                 std::span<float> values);

// A little-endian integer of up to 8 bytes.
std::uint64_t read_unsigned(const InputFile& file, std::uint64_t offset_bytes, std::size_t count_bytes);

}  // namespace xdna_gemm::io
