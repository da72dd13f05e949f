// Working memory that only grows, so that a repeated call allocates nothing.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <new>

#include "xdna_gemm/shape.hpp"

namespace xdna_gemm {

inline constexpr Index cache_line_bytes = 64;

class Buffer {
 public:
  // Room for `count` elements, aligned to a cache line. Growing loses the contents.
  template <class T>
  T* reserve(Index count) {
    const auto needed = static_cast<std::size_t>(count) * sizeof(T);
    if (needed > bytes_) grow(needed);
    return data<T>();
  }

  template <class T>
  T* data() const {
    return static_cast<T*>(memory_.get());
  }

  std::size_t bytes() const { return bytes_; }

 private:
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };

  void grow(std::size_t bytes) {
    // Huge pages spare the TLB, and spread a packed block evenly over the sets of the L2 cache.
    constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;
    const bool huge = bytes >= huge_page_bytes;
    memory_.reset();
    bytes_ = 0;
    void* memory = nullptr;
    if (posix_memalign(&memory, huge ? huge_page_bytes : cache_line_bytes, bytes) != 0)
      throw std::bad_alloc();
    if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
    memory_.reset(memory);
    bytes_ = bytes;
  }

  std::unique_ptr<void, Free> memory_;
  std::size_t bytes_ = 0;
};

}  // namespace xdna_gemm
