// Linux grants more memory than it has and kills the process later, so sizes are checked first.
#pragma once

#include <string_view>

#include "common.hpp"
#include "support/cgroup.hpp"

namespace finetune {

inline void check_memory(double needed_bytes, std::string_view what, std::string_view fix) {
  const double limit_bytes = xdna_gemm::memory_limit_bytes();
  const char* const owner = xdna_gemm::cgroup_limit("memory.max") == limit_bytes ? "container" : "machine";
  if (needed_bytes <= limit_bytes) return;
  fail(ErrorCode::unsupported, "{} needs about {:.1f} GB of memory, and this {} has {:.1f} GB: {}", what,
       needed_bytes / 1e9, owner, limit_bytes / 1e9, fix);
}

}  // namespace finetune
