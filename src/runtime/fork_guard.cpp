#include "src/runtime/fork_guard.hpp"

#include <omp.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <fstream>
#include <sstream>
#include <string>

namespace xdna_gemm {
namespace {

// Unlike a std::shared_mutex, this lets fork() through while other threads keep starting products.
pthread_rwlock_t calls = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

thread_local int guards_held = 0;

void before_fork() { pthread_rwlock_wrlock(&calls); }

void in_parent() { pthread_rwlock_unlock(&calls); }

// Unlocking would hand the lock to waiting threads that the child does not have.
void in_child() { calls = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP; }

// For a library that is first loaded in the child. See proc_pid_stat(5).
bool has_forked_without_exec() {
  constexpr unsigned long forked_without_exec = 0x40;  // the kernel's PF_FORKNOEXEC
  std::string line;
  std::getline(std::ifstream("/proc/self/stat"), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string skipped;
  for (int field = 3; field < 9; ++field) fields >> skipped;
  unsigned long flags = 0;
  return fields >> flags && (flags & forked_without_exec) != 0;
}

const pid_t unforked_process = has_forked_without_exec() ? 0 : getpid();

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

bool came_through_fork() {
  const pid_t process = getpid();
  return process != unforked_process && syscall(SYS_gettid) == process;
}

}  // namespace xdna_gemm
