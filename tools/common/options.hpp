// Declaring options. CLI11 is slow to compile, so only a program's main.cpp includes this.
#pragma once

#include <CLI/CLI.hpp>
#include <optional>
#include <type_traits>

#include "support/number.hpp"
#include "xdna_gemm/named_options.hpp"

namespace xdna_gemm::cli {

template <class T>
struct WithoutOptional : std::type_identity<T> {};
template <class T>
struct WithoutOptional<std::optional<T>> : std::type_identity<T> {};

// In place of App::add_option, which reads 0,001 as 1, 010 as 8 and an empty text as 0.
template <class T>
CLI::Option* add_option(CLI::App& app, const char* name, T& target, const char* help) {
  CLI::Option* const option = app.add_option(name, target, help);
  using Value = WithoutOptional<T>::type;
  if constexpr (std::is_arithmetic_v<Value>) {
    const auto respell = [](std::string& text) -> std::string {
      try {
        text = fmt::format("{}", parse_number<Value>(text));
        return {};
      } catch (const Error& error) {
        return error.what();
      }
    };
    option->transform(CLI::Validator(respell, ""));
  }
  return option;
}

inline void declare(CLI::App& app, DesignFlags& design) {
  const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
    add_option(app, name, value, help)->type_name(type)->capture_default_str()->group("Design");
  };
  add("--device", design.device, "NAME", "npu1 or npu2; by default the first that has the format");
  add("--tile", design.tile, "MxKxN", "What one core multiplies at a time");
  add("--columns", design.columns, "N", "Columns of cores: 1, 2, 4 or 8; by default all that the device has");
  add("--format", design.format, "NAME", "bf16, bfp16, or f32 as a CPU-only baseline");
  add("--rounding", design.rounding, "NAME", "How bfp16 is rounded: ties_to_even or floor");
  add("--b-layout", design.b_layout, "NAME", "How B lies in the NPU's buffer: col or row");
  add("--c-buffers", design.c_buffers, "N", "C tiles on each core: 2, or 1 to fit a larger tile");
}

inline void declare_cpu(CLI::App& app, ContextFlags& context) {
  add_option(app, "--threads", context.threads,
             "CPU threads; by default OMP_NUM_THREADS, or one for each physical core")
      ->type_name("N")
      ->group("Backend");
  add_option(app, "--cpu-target", context.cpu_target,
             "An instruction set that --version lists; by default the best")
      ->type_name("NAME")
      ->group("Backend");
}

inline void declare(CLI::App& app, ContextFlags& context) {
  declare(app, context.design);
  const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
    add_option(app, name, value, help)->type_name(type)->group("Backend");
  };
  add("--backend", context.backend, "NAME",
      "cpu, exact, sim, xrt or auto; by default cpu, or auto with a manifest");
  add("--manifest", context.manifest, "PATH", "A manifest or its folder; its designs replace the one above");
  add("--family", context.family, "NAMES",
      "The manifest's families to use; by default XDNA_GEMM_FAMILY, or all enabled");
  add("--npu-share", context.npu_share, "X|auto",
      "The share of C's columns for exact, sim or xrt; cpu computes the rest");
  declare_cpu(app, context);
}

}  // namespace xdna_gemm::cli
