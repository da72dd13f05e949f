#include "src/runtime/fork_guard.hpp"

#include <omp.h>
#include <pthread.h>

namespace xdna_gemm {
namespace {

// Unlike a std::shared_mutex, this lets fork() through while other threads keep starting products.
pthread_rwlock_t calls = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

thread_local int guards_held = 0;

void before_fork() { pthread_rwlock_wrlock(&calls); }

void in_parent() { pthread_rwlock_unlock(&calls); }

// Unlocking would hand the lock to waiting threads that the child does not have.
void in_child() { calls = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP; }

}  // namespace

ForkGuard::ForkGuard() {
  // Handlers run last to first, and LLVM's OpenMP must not have locked itself for the fork before ours does.
  [[maybe_unused]] static const int registered =
      (omp_get_max_threads(), pthread_atfork(before_fork, in_parent, in_child));
  if (guards_held++ == 0) pthread_rwlock_rdlock(&calls);
}

ForkGuard::~ForkGuard() {
  if (--guards_held == 0) pthread_rwlock_unlock(&calls);
}

}  // namespace xdna_gemm
