// The options that choose a design and a backend, by name, as the programs, C, Python and manifests have
// them.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "xdna_gemm/context.hpp"

namespace xdna_gemm {

// One field of a Design.
struct DesignOption {
  enum class Type { word, number, shape };
  enum class Scope { arithmetic, geometry };  // a manifest's families share the first kind

  std::string_view name;  // a flag has dashes for its underscores
  Type type{};
  Scope scope{};
  std::string_view help;
  std::string (*get)(const Design& design) = nullptr;
  void (*set)(Design& design, std::string_view text) = nullptr;
};

XDNA_GEMM_API std::span<const DesignOption> design_options();

struct XDNA_GEMM_API DesignFlags {
  // The design to start from, "paper" or "fast". Without it, naming a device or bfp16 gives fast, unless a
  // part of the geometry is named too.
  std::optional<std::string> name = {};
  std::map<std::string, std::string, std::less<>> given = {};  // by DesignOption::name

  // Throws for an unknown name or an illegal design.
  Design design() const;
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
