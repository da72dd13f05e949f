// Whether a device can run a pattern or a launch and, if not, which limit breaks and by how much. The answer
// is a value and not an exception, because the planner searches with it.
#pragma once

#include <optional>
#include <string>

#include "xdna_gemm/design.hpp"
#include "xdna_gemm/export.h"
#include "xdna_gemm/schedule.hpp"

namespace xdna_gemm {

// The library's own bounds on a launch, beside the hardware's. docs/planning.md derives them.
inline constexpr Index max_launch_buffer_bytes = Index{1} << 28;   // for each of A, B and C
inline constexpr Index max_launch_traffic_bytes = Index{1} << 30;  // bounds the running time
inline constexpr Index max_launch_row_blocks = 256;                // bounds the instruction stream

// Each name ends in the unit of a violation's figures.
enum class Limit {
  core_buffer_words,
  core_memory_bytes,
  memory_tile_bytes,
  min_size_count,
  min_offset_elements,
  min_stride_elements,
  alignment_bytes,
  run_words,
  run_count,
  repeat_count,
  stride_words,
  length_words,
  launch_row_blocks,
  launch_buffer_bytes,
  launch_traffic_bytes,
  queued_transfer_count,
  slot_turn_count,
};

struct Violation {
  Limit limit{};
  Index figure = 0;
  Index bound = 0;
  std::optional<Operand> operand;  // where one operand is the cause
  friend bool operator==(const Violation&, const Violation&) = default;
};

// Such as "for C, a stride of 2097152 words is over a shim's limit of 1048576".
XDNA_GEMM_API std::string to_string(const Violation& violation);

// The first limit of a shim that the pattern breaks. Any figures are safe to pass, however large.
XDNA_GEMM_API std::optional<Violation> shim_violation(const Pattern& pattern, Index element_bytes,
                                                      const Device& device);

// The first limit that the design's tiles break, whatever the problem.
XDNA_GEMM_API std::optional<Violation> tile_violation(const Design& design);

// The first limit that `launch` breaks if it is run unsplit: the design's, the shims', then the bounds above.
XDNA_GEMM_API std::optional<Violation> launch_violation(Shape launch, const Design& design);

struct LaunchBytes {
  Index a = 0;
  Index b = 0;
  Index c = 0;
  Index traffic = 0;  // through the shims, which read A and B many times; it saturates at the largest Index
};

XDNA_GEMM_API LaunchBytes launch_bytes(Shape launch, const Design& design);

}  // namespace xdna_gemm
