// The options that choose a design and a backend, by name, as the programs and the C API take them. It needs
// only the public API: `App` is CLI::App, left as a template parameter because CLI11 is slow to compile.
#pragma once

#include <algorithm>
#include <iostream>
#include <optional>
#include <sstream>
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
  std::optional<std::string> device;
  std::string tile = to_string(Design{}.tile);
  std::optional<int> columns;
  std::string format{to_string(Design{}.format)};
  std::string b_layout{to_string(Design{}.b_layout)};
  int c_buffers = Design{}.c_buffers;
  std::string rounding{to_string(Design{}.rounding)};

  template <class App>
  void add_to(App& app) {
    const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
      app.add_option(name, value, help)->type_name(type)->capture_default_str()->group("Design");
    };
    add("--device", device, "NAME", "npu1 or npu2; by default the first that has the format");
    add("--tile", tile, "MxKxN", "What one core multiplies at a time");
    add("--columns", columns, "N", "Columns of cores: 1, 2, 4 or 8; by default all that the device has");
    add("--format", format, "NAME", "bf16, bfp16, or f32 as a CPU-only baseline");
    add("--rounding", rounding, "NAME", "How bfp16 is rounded: ties_to_even or floor");
    add("--b-layout", b_layout, "NAME", "How B lies in the NPU's buffer: col or row");
    add("--c-buffers", c_buffers, "N", "C tiles on each core: 2, or 1 to fit a larger tile");
  }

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
  DesignFlags design;
  std::optional<std::string> backend;
  std::string manifest;
  std::string family;
  int threads = 0;
  std::string cpu_target;

  template <class App>
  void add_to(App& app) {
    design.add_to(app);
    const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
      app.add_option(name, value, help)->type_name(type)->group("Backend");
    };
    add("--backend", backend, "NAME",
        "cpu, exact, sim, xrt or auto; by default cpu, or auto with a manifest");
    add("--manifest", manifest, "PATH", "A manifest or its folder; its designs replace the one above");
    add("--family", family, "NAMES",
        "The manifest's families to use; by default XDNA_GEMM_FAMILY, or all enabled");
    add("--threads", threads, "N", "CPU threads; by default OMP_NUM_THREADS, or one for each core");
    add("--cpu-target", cpu_target, "NAME", "An instruction set that --version lists; by default the best");
  }

  ContextOptions options() const {
    return {.backend = backend ? std::optional(parse_backend(*backend)) : std::nullopt,
            .manifest = manifest,
            .family = family,
            .design = design.design(),
            .threads = threads,
            .cpu_target = cpu_target};
  }

  // Says on standard error what `auto` chose and why, or which streams `sim` checks.
  Context make_context() const {
    const Context context(options());
    if (backend.value_or(manifest.empty() ? "cpu" : "auto") == "auto") {
      std::cerr << "auto chose " << to_string(context.backend()) << ": " << context.backend_reason() << '\n';
    } else if (context.backend() == Backend::sim && !manifest.empty()) {
      std::cerr << "sim: " << context.backend_reason() << '\n';
    }
    return context;
  }
};

// Such as "bf16 on xrt (AVX2, 8 threads; family wide ran 147 products)".
inline std::string describe(const Context& context) {
  std::ostringstream text;
  text << to_string(context.design().format) << " on " << to_string(context.backend()) << " ("
       << context.cpu_target() << ", " << context.threads()
       << (context.threads() == 1 ? " thread" : " threads");
  for (const FamilyUse& use : context.families_used()) {
    text << "; family " << use.name << " ran " << use.products
         << (use.products == 1 ? " product" : " products");
  }
  return text.str() + ")";
}

}  // namespace xdna_gemm
