// Running one function on several threads, each in the default floating-point environment.
#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include <algorithm>
#include <atomic>
#include <cfenv>

#include "src/runtime/threads.hpp"
#include "xdna_gemm/shape.hpp"

namespace xdna_gemm {

// Results must not depend on the caller's rounding mode, flush-to-zero or traps, nor raise the caller's
// flags.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

#ifdef __x86_64__
  // MXCSR governs all arithmetic but long double's. <cfenv> also swaps the x87's state, which takes as long
  // as the rest of a small product.
  DefaultFloatEnvironment() { _mm_setcsr(_MM_MASK_MASK); }
  ~DefaultFloatEnvironment() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
#else
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
#endif
};

struct Range {
  Index begin = 0;
  Index end = 0;

  Index size() const { return end - begin; }
  friend bool operator==(const Range&, const Range&) = default;

  // One of `parts` near-equal pieces, cut at multiples of `grain` from the beginning.
  Range part(Index index, Index parts, Index grain = 1) const {
    const Index grains = ceil_div(size(), grain);
    const auto cut = [&](Index i) { return std::min(end, begin + grains * i / parts * grain); };
    return {cut(index), cut(index + 1)};
  }

  // Its size is 0 or less if they share nothing.
  Range overlap(Range other) const { return {std::max(begin, other.begin), std::min(end, other.end)}; }

  // The least that holds both.
  Range hull(Range other) const {
    return size() <= 0 ? other : Range{std::min(begin, other.begin), std::max(end, other.end)};
  }

  // The piece that starts at `start` and holds at most `length`.
  Range from(Index start, Index length) const { return {start, std::min(end, start + length)}; }
};

struct Teammate {
  int index = 0;
  int team_size = 1;

  Range share(Index count, Index grain = 1) const { return Range{0, count}.part(index, team_size, grain); }
};

// A team's work, without its type.
struct TeamWork {
  void (*call)(const void* work, Teammate self);
  const void* work;

  void run(Teammate self) const;
};

void lead_team(int threads, TeamWork work);

// Calls `work(Teammate)`, which must not throw, once for each member of a team of at most `threads`. One
// thread may take several members' turns, so a member may wait only for what another has already begun.
template <class Work>
void run_team(int threads, const Work& work) {
  threads = threads > 1 ? usable_threads(threads) : 1;
  if (threads > 1)
    return lead_team(threads,
                     {[](const void* it, Teammate self) { (*static_cast<const Work*>(it))(self); }, &work});
  const DefaultFloatEnvironment environment;
  work(Teammate{});
}

// For one pass over memory. Waking a team takes a few microseconds, in which one core moves about this much.
inline int threads_for_pass(Index elements, int threads) { return elements < (Index{1} << 15) ? 1 : threads; }

}  // namespace xdna_gemm
