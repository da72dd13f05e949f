#include "src/runtime/deputy.hpp"

#include <pthread.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <fstream>
#include <sstream>
#include <string>

namespace xdna_gemm {
namespace {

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

struct Deputy {
  pid_t process = 0;  // in which its thread runs
  const std::function<void()>* work = nullptr;
  sem_t given{};
  sem_t done{};
} deputy;

void take(sem_t& semaphore) {
  while (sem_wait(&semaphore) != 0) {  // a signal came
  }
}

void* serve(void* /*nothing*/) {
  while (true) {
    take(deputy.given);
    (*deputy.work)();
    sem_post(&deputy.done);
  }
}

}  // namespace

bool needs_deputy() {
  const pid_t process = getpid();
  return process != unforked_process && syscall(SYS_gettid) == process;
}

bool run_on_deputy(const std::function<void()>& work) {
  if (deputy.process != getpid()) {
    sem_init(&deputy.given, 0, 0);
    sem_init(&deputy.done, 0, 0);
    pthread_t thread{};
    if (pthread_create(&thread, nullptr, serve, nullptr) != 0) return false;
    pthread_detach(thread);
    deputy.process = getpid();
  }
  deputy.work = &work;
  sem_post(&deputy.given);
  take(deputy.done);
  return true;
}

}  // namespace xdna_gemm
