#include "src/runtime/cache_flush.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#include <emmintrin.h>
#endif

#include <cstdint>
#include <cstring>

#include "support/buffer.hpp"

namespace xdna_gemm {

#ifdef __x86_64__

// Asked once, since in a virtual machine CPUID is slow.
bool can_flush_cache() {
  static const bool has_clflushopt = [] {
    unsigned features = 0;
    unsigned unused = 0;
    return __get_cpuid_count(7, 0, &unused, &features, &unused, &unused) != 0 &&
           (features & bit_CLFLUSHOPT) != 0;
  }();
  return has_clflushopt;
}

void flush_from_cache(const void* memory, Index bytes) {
  if (!can_flush_cache()) return;
  const auto first = reinterpret_cast<std::uintptr_t>(memory);
  asm volatile("mfence" ::: "memory");
  for (std::uintptr_t line = first - first % cache_line_bytes; line < first + bytes; line += cache_line_bytes)
    asm volatile("clflushopt (%0)" : : "r"(line) : "memory");
  asm volatile("mfence" ::: "memory");
}

void copy_past_cache(const void* from, void* to, Index bytes) {
  if ((reinterpret_cast<std::uintptr_t>(to) | bytes) % cache_line_bytes != 0) {
    std::memcpy(to, from, bytes);
    return;
  }
  for (std::size_t i = 0; i < bytes / sizeof(__m128i); ++i)
    _mm_stream_si128(static_cast<__m128i*>(to) + i, _mm_loadu_si128(static_cast<const __m128i*>(from) + i));
}

void end_copies_past_cache() { _mm_sfence(); }

#else

bool can_flush_cache() { return false; }
void flush_from_cache(const void* /*memory*/, Index /*bytes*/) {}
void copy_past_cache(const void* from, void* to, Index bytes) { std::memcpy(to, from, bytes); }
void end_copies_past_cache() {}

#endif

}  // namespace xdna_gemm
