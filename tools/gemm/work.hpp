// What the commands that multiply have in common.
#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <string>

#include "support/fail.hpp"
#include "xdna_gemm/context.hpp"

namespace xdna_gemm::cli {

// Linux may grant more memory than it has and kill the process later, so hopeless sizes are refused first.
inline void check_memory(const Shape& shape, int copies_of_c) {
  check_shape(shape);
  constexpr double gib = 1 << 30;
  const Index elements = shape.m * shape.k + shape.k * shape.n + copies_of_c * shape.m * shape.n;
  const double needed = static_cast<double>(elements) * sizeof(float);
  const double installed = static_cast<double>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  if (needed <= installed) return;
  fail(ErrorCode::invalid_argument,
       "{} needs {:.1f} GiB of memory, and this machine has {:.1f}: split the work", to_string(shape),
       needed / gib, installed / gib);
}

template <class Work>
double seconds_taken(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline double gflops(const Shape& shape, double seconds) {
  return seconds > 0 ? shape.flops() / seconds / 1e9 : 0;
}

}  // namespace xdna_gemm::cli
