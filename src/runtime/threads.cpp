#include "src/runtime/threads.hpp"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "src/runtime/cores.hpp"
#include "support/fail.hpp"
#include "xdna_gemm/context.hpp"

namespace xdna_gemm {
namespace {

thread_local bool is_member = false;

// How many of `count` threads can exist at once. A std::thread would also reserve a malloc arena for each.
int count_startable(int count) {
  const auto pass_gate = [](void* gate) -> void* {
    const std::scoped_lock lock(*static_cast<std::mutex*>(gate));
    return nullptr;
  };
  std::vector<pthread_t> threads(count);
  std::mutex gate;
  int started = 0;
  gate.lock();
  while (started < count && pthread_create(&threads[started], nullptr, pass_gate, &gate) == 0) ++started;
  gate.unlock();
  for (int i = 0; i < started; ++i) pthread_join(threads[i], nullptr);
  return started;
}

// OpenMP ends the process if it cannot start a thread, so each leader tries first. It asks for twice its
// need, since a limit on memory is shared with the matrices, and a team that shrinks and grows overlaps
// itself.
int startable_team(int threads) {
  thread_local int tried = 1;
  thread_local int granted = 1;
  if (threads > tried) {
    granted = std::max(granted, 1 + count_startable(2 * (threads - 1)) / 2);
    tried = threads;
  }
  return std::min(threads, granted);
}

// OpenMP's own default is every hardware thread. Any other count is the user's choice.
int default_threads() {
  const int chosen = std::min(omp_get_max_threads(), max_threads);
  if (std::getenv("OMP_NUM_THREADS") != nullptr || chosen != omp_get_num_procs()) return chosen;
  // OpenMP binds its first thread to one place, whose mask then says nothing of the others.
  if (omp_get_proc_bind() != omp_proc_bind_false) return std::clamp(omp_get_num_places(), 1, chosen);
  return std::min(chosen, count_cores(allowed_cpus()));
}

}  // namespace

int resolve_threads(int threads) {
  if (threads < 0 || threads > max_threads) {
    fail(ErrorCode::invalid_argument, "cannot use {} threads: ask for 1 to {}, or 0 for one on each core",
         threads, max_threads);
  }
  return startable_team(threads > 0 ? threads : default_threads());
}

bool is_in_team() { return is_member || omp_in_parallel() != 0; }

// Inside a team the cores are already taken.
int usable_threads(int threads) { return is_in_team() ? 1 : startable_team(threads); }

InTeam::InTeam() { is_member = true; }
InTeam::~InTeam() { is_member = false; }

}  // namespace xdna_gemm
