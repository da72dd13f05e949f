// Linux grants more memory than it has and kills the process later, so sizes are checked first.
#pragma once

#include <unistd.h>

#include <string_view>

#include "model/parameters.hpp"

namespace gpt2 {

inline double parameter_bytes(const Config& config) {
  return static_cast<double>(Parameters::count(config)) * sizeof(float);
}

inline void check_memory(double needed_bytes, std::string_view what, std::string_view fix) {
  const double machine_bytes = static_cast<double>(::sysconf(_SC_PHYS_PAGES)) * ::getpagesize();
  if (needed_bytes <= machine_bytes) return;
  fail(ErrorCode::unsupported, "{} needs about {:.1f} GB of memory, and this machine has {:.1f} GB: {}", what,
       needed_bytes / 1e9, machine_bytes / 1e9, fix);
}

}  // namespace gpt2
