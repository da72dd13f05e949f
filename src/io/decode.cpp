#include "src/io/decode.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "xdna_gemm/bf16.hpp"

namespace xdna_gemm::io {
namespace {

float widen_f16(std::uint16_t bits) {
  const std::uint32_t sign = (bits & 0x8000U) << 16;
  const std::uint32_t exponent = (bits >> 10) & 0x1FU;
  const std::uint32_t fraction = bits & 0x3FFU;
  if (exponent == 0) return (sign != 0 ? -0x1p-24F : 0x1p-24F) * static_cast<float>(fraction);
  const std::uint32_t wide_exponent = exponent == 0x1F ? 0xFF : exponent + (127 - 15);
  return std::bit_cast<float>(sign | wide_exponent << 23 | fraction << 13);
}

// Works through a small buffer, so that a tensor is never in memory twice.
template <class Stored, class Convert>
void read_converted(const InputFile& file, std::uint64_t offset_bytes, std::endian order,
                    std::span<float> values, Convert convert) {
  constexpr std::size_t chunk_elements = 1 << 15;
  std::vector<std::array<std::byte, sizeof(Stored)>> buffer(std::min(chunk_elements, values.size()));
  for (std::size_t done = 0; done < values.size(); done += buffer.size()) {
    const auto chunk = std::span(buffer).first(std::min(buffer.size(), values.size() - done));
    file.read(offset_bytes + done * sizeof(Stored), std::as_writable_bytes(chunk));
    if (order != std::endian::native) std::ranges::for_each(chunk, std::ranges::reverse);
    for (std::size_t i = 0; i < chunk.size(); ++i)
      values[done + i] = convert(std::bit_cast<Stored>(chunk[i]));
  }
}

}  // namespace

void read_floats(const InputFile& file, std::uint64_t offset_bytes, FloatType type, std::endian order,
                 std::span<float> values) {
  const auto narrow = [](auto value) { return static_cast<float>(value); };
  switch (type) {
    case FloatType::f16:
      return read_converted<std::uint16_t>(file, offset_bytes, order, values, widen_f16);
    case FloatType::bf16:
      return read_converted<Bf16>(file, offset_bytes, order, values, to_float);
    case FloatType::f32:
      if (order == std::endian::native) return file.read(offset_bytes, std::as_writable_bytes(values));
      return read_converted<float>(file, offset_bytes, order, values, narrow);
    case FloatType::f64:
      return read_converted<double>(file, offset_bytes, order, values, narrow);
  }
}

std::uint64_t read_unsigned(const InputFile& file, std::uint64_t offset_bytes, std::size_t count_bytes) {
  std::uint64_t value = 0;
  file.read(offset_bytes, std::as_writable_bytes(std::span(&value, 1)).first(count_bytes));
  return value;
}

}  // namespace xdna_gemm::io
