// Declaring options. CLI11 is slow to compile, so only a program's main.cpp includes this.
#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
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
  add_option(app, "--design", design.name,
             "paper (64x64x32 tiles) or fast; by default fast if only a device or a format is named")
      ->type_name("NAME")
      ->group("Design");
  for (const DesignOption& option : design_options()) {
    std::string flag = "--" + std::string(option.name);
    std::ranges::replace(flag, '_', '-');
    const auto take = [&design, &option](const std::string& text) {
      design.given[std::string(option.name)] = text;
    };
    using enum DesignOption::Type;
    app.add_option_function<std::string>(flag, take, std::string(option.help))
        ->type_name(option.type == number  ? "N"
                    : option.type == shape ? "MxKxN"
                                           : "NAME")
        ->group("Design");
  }
}

inline void declare_threads(CLI::App& app, int& threads) {
  add_option(app, "--threads", threads,
             "CPU threads; by default OMP_NUM_THREADS, or one for each physical core")
      ->type_name("N")
      ->group("Backend");
}

inline void declare_cpu(CLI::App& app, ContextFlags& context) {
  declare_threads(app, context.threads);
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
