// While one of these exists, the process can map only so much more memory. The cap counts from what is mapped
// already, which under AddressSanitizer is terabytes.
#pragma once

#include <doctest/doctest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

namespace xdna_gemm::test {

class MemoryCap {
 public:
  explicit MemoryCap(rlim_t more_bytes) {
    rlim_t mapped_pages = 0;
    std::ifstream("/proc/self/statm") >> mapped_pages;
    REQUIRE(mapped_pages > 0);
    getrlimit(RLIMIT_AS, &previous_);
    const rlimit capped{mapped_pages * getpagesize() + more_bytes, previous_.rlim_max};
    REQUIRE(setrlimit(RLIMIT_AS, &capped) == 0);
  }
  MemoryCap(const MemoryCap&) = delete;
  MemoryCap& operator=(const MemoryCap&) = delete;
  ~MemoryCap() { setrlimit(RLIMIT_AS, &previous_); }

 private:
  rlimit previous_{};
};

}  // namespace xdna_gemm::test
