#include "src/simd/target.hpp"

#include <fmt/ranges.h>
#include <hwy/targets.h>

#include <cstdlib>
#include <string>

#include "support/fail.hpp"
#include "xdna_gemm/context.hpp"

namespace xdna_gemm {

std::string_view CpuTarget::name() const { return hwy::TargetName(bit); }

const std::vector<CpuTarget>& runnable_targets() {
  // Never destroyed: other threads may still be calling when the process exits.
  static const auto& targets = *new std::vector<CpuTarget>([] {
    std::vector<CpuTarget> found;
    std::int64_t supported = hwy::SupportedTargets();
    // Highway offers its Zen 4 target to AMD alone, though Intel's CPUs with bf16 run all of it.
    if ((supported & HWY_AVX3_SPR) != 0) supported |= HWY_AVX3_ZEN4;
    for (std::int64_t bits = supported & HWY_TARGETS; bits != 0; bits &= bits - 1) {
      found.push_back({bits & -bits});
    }
    return found;
  }());
  return targets;
}

std::vector<std::string> cpu_targets() {
  std::vector<std::string> names;
  for (const CpuTarget target : runnable_targets()) names.emplace_back(target.name());
  return names;
}

CpuTarget find_target(std::string_view name) {
  const char* const from_environment = std::getenv("XDNA_GEMM_CPU_TARGET");
  if (name.empty() && from_environment != nullptr) name = from_environment;
  for (const CpuTarget target : runnable_targets()) {
    if (name.empty() || target.name() == name) return target;
  }
  fail(ErrorCode::unsupported, "this build cannot run the CPU target '{}' on this machine: use one of {}",
       name, fmt::join(cpu_targets(), ", "));
}

}  // namespace xdna_gemm
