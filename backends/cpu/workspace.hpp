// The memory of one call: a shared part and a part for each thread.
#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <memory>
#include <vector>

#include "src/runtime/progress.hpp"
#include "support/buffer.hpp"

namespace xdna_gemm::cpu {

struct alignas(cache_line_bytes) ThreadSpace {
  Buffer slice;
  Buffer sums;

  // Of the thread's run of tasks, over all spans. Others take from it too, once theirs are done.
  alignas(cache_line_bytes) std::atomic<int> tasks_taken = 0;
};

struct Workspace {
  Buffer resident;
  Buffer span_sums;
  std::deque<ThreadSpace> threads;

  // For each piece of the resident block: twice the number of the latest span to pack it, plus 1 while
  // that goes on and 2 once it is done.
  std::vector<Progress> piece_stages;
  alignas(cache_line_bytes) Progress tasks_done;

  std::vector<std::unique_ptr<Workspace>> apart;  // for threads that share nothing

  void reserve_threads(int count, Index slice_words, Index sums_words) {
    while (std::ssize(threads) < count) threads.emplace_back();
    for (int thread = 0; thread < count; ++thread) {
      threads[thread].slice.reserve<float>(slice_words);
      threads[thread].sums.reserve<float>(sums_words);
    }
  }

  std::size_t bytes() const {
    std::size_t total = resident.bytes() + span_sums.bytes();
    for (const ThreadSpace& thread : threads) total += thread.slice.bytes() + thread.sums.bytes();
    for (const auto& own : apart) total += own->bytes();
    return total;
  }
};

}  // namespace xdna_gemm::cpu
