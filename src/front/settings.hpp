// ContextOptions with every default resolved and the manifest read.
#pragma once

#include <memory>
#include <string>

#include "src/cache/operand_cache.hpp"
#include "src/simd/target.hpp"
#include "xdna_gemm/context.hpp"
#include "xdna_gemm/manifest.hpp"

namespace xdna_gemm::detail {

struct Settings {
  Backend backend = Backend::cpu;  // never `automatic` in an engine
  std::string reason;              // why that backend
  Design design;                   // with a manifest, that of its first enabled family
  std::shared_ptr<const Manifest> manifest;
  std::string family_selection = "auto";
  int threads = 1;
  CpuTarget target;
  std::optional<double> npu_share;      // in an engine, only if it shares
  std::shared_ptr<OperandCache> cache;  // both sides of a shared context have the same one
};

Settings resolve(const ContextOptions& options);

}  // namespace xdna_gemm::detail
