#include "src/runtime/team.hpp"

#include <omp.h>

#include <exception>

#include "src/runtime/crowding.hpp"
#include "src/runtime/deputy.hpp"
#include "src/runtime/fork_guard.hpp"
#include "support/fail.hpp"
#include "xdna_gemm/parallel.hpp"

namespace xdna_gemm {
namespace {

// In a forked child, GCC's OpenMP would wait for the threads that the forking thread led in the parent. If
// OpenMP binds its threads, the leader has one place, which deputies would inherit.
bool needs_deputies() {
  return came_through_fork() || (cores_are_crowded() && omp_get_proc_bind() == omp_proc_bind_false);
}

}  // namespace

void TeamWork::run(Teammate self) const {
  const InTeam member;
  const DefaultFloatEnvironment environment;
  call(work, self);
}

// OpenMP's threads come first, since the caller's own loops may keep them spinning on the cores anyway.
void lead_team(int threads, TeamWork work) {
  if (needs_deputies()) return lead_deputies(threads, work);
#pragma omp parallel num_threads(threads)
  {
    work.run({omp_get_thread_num(), omp_get_num_threads()});
    watch_for_crowding();
  }
}

void parallel_for(Index count, int threads, const LoopBody& body) {
  if (count < 0) fail(ErrorCode::invalid_argument, "a loop cannot have {} turns: give 0 or more", count);
  std::atomic<Index> next = 0;
  std::atomic_flag failed;
  std::exception_ptr failure;
  threads = resolve_threads(threads);
  run_team(count > 1 ? threads : 1, [&](Teammate self) {
    try {
      // Ever shorter runs, so that the threads end together.
      for (Index begin = next; begin < count && !failed.test(); begin = next) {
        const Index end = begin + ceil_div(count - begin, 2 * self.team_size - 1);
        if (next.compare_exchange_weak(begin, end)) body(begin, end, self.index);
      }
    } catch (...) {
      if (!failed.test_and_set()) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace xdna_gemm
