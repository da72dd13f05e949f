// Instruction streams that the IRON compiler made, from the reference data.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "xdna_gemm/design.hpp"

namespace xdna_gemm::test {

struct CapturedStream {
  Shape launch;
  Design design;  // the capture's tile, columns and B layout, with the bf16 kernel
  Index c_element_bytes = 0;
  std::vector<std::uint32_t> words;
};

// Its integers have the widths of bf16 and f32, so it is also a stream for a legal bf16 design.
inline constexpr std::string_view capture_512 = "npu1_512x512x512_64x64x32_4c_i16_i32";

// Without the reference data the calling test is reported as skipped and should return.
std::optional<CapturedStream> captured_stream(std::string_view name = capture_512);

}  // namespace xdna_gemm::test
