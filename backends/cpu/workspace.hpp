// The memory of one call: a shared part and a part for each thread.
#pragma once

#include <atomic>
#include <cstddef>
#include <deque>

#include "backends/cpu/prefetch.hpp"
#include "src/runtime/buffer.hpp"

namespace xdna_gemm::cpu {

struct alignas(cache_line_bytes) ThreadSpace {
  Buffer slice;
  Buffer sums;
  PrefetchList prefetch;

  // The thread's share of the units. Others take from it too, once theirs are done.
  std::atomic<Index> next_unit = 0;
  Index end_unit = 0;
};

struct Workspace {
  Buffer resident;
  Buffer span_sums;
  std::deque<ThreadSpace> threads;

  std::size_t bytes() const {
    std::size_t total = resident.bytes() + span_sums.bytes();
    for (const ThreadSpace& thread : threads) total += thread.slice.bytes() + thread.sums.bytes();
    return total;
  }
};

}  // namespace xdna_gemm::cpu
