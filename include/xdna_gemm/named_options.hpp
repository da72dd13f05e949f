// The options that choose a design and a backend, by name, as the programs and the C API take them.
#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "xdna_gemm/context.hpp"

namespace xdna_gemm {

// The first that has the format.
inline Device default_device(Format format) {
  const auto able = std::ranges::find_if(devices(), [&](const Device& device) {
    return format == Format::f32 || device.support(required_capability(format)) != Support::absent;
  });
  return able != devices().end() ? *able : Design{}.device;
}

struct DesignFlags {
  std::optional<std::string> device = {};
  std::string tile = to_string(Design{}.tile);
  std::optional<int> columns = {};
  std::string format{to_string(Design{}.format)};
  std::string b_layout{to_string(Design{}.b_layout)};
  int c_buffers = Design{}.c_buffers;
  std::string rounding{to_string(Design{}.rounding)};

  // Throws for an unknown name or an illegal design.
  Design design() const {
    Design chosen{.tile = parse_shape(tile),
                  .format = parse_format(format),
                  .b_layout = parse_b_layout(b_layout),
                  .c_buffers = c_buffers,
                  .rounding = parse_rounding(rounding)};
    chosen.device = device ? find_device(*device) : default_device(chosen.format);
    chosen.columns = columns.value_or(chosen.device.columns);
    if (chosen.format != Format::f32) check_design(chosen);
    return chosen;
  }
};

struct ContextFlags {
  DesignFlags design = {};
  std::optional<std::string> backend = {};
  std::string manifest = {};
  std::string family = {};
  int threads = 0;
  std::string cpu_target = {};
  std::optional<std::string> npu_share = {};
  std::optional<std::size_t> cache_bytes = {};

  ContextOptions options() const {
    return {.backend = backend ? std::optional(parse_backend(*backend)) : std::nullopt,
            .manifest = manifest,
            .family = family,
            .design = design.design(),
            .threads = threads,
            .cpu_target = cpu_target,
            .npu_share = npu_share ? std::optional(parse_npu_share(*npu_share)) : std::nullopt,
            .cache_bytes = cache_bytes};
  }
};

}  // namespace xdna_gemm
