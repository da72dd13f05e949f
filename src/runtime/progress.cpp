#include "src/runtime/progress.hpp"

#include <hwy/cache_control.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "src/runtime/deputy.hpp"

namespace xdna_gemm {

void Progress::wake() { syscall(SYS_futex, &count_, FUTEX_WAKE_PRIVATE, INT_MAX); }

void Progress::wait(Count goal) {
  for (Vigil vigil; !has_reached(goal);) {
    if (vigil.goes_on()) {
      hwy::Pause();
      continue;
    }
    ++sleepers_;
    if (const Count seen = count_; !has_reached(goal))
      syscall(SYS_futex, &count_, FUTEX_WAIT_PRIVATE, seen, nullptr);
    --sleepers_;
  }
}

}  // namespace xdna_gemm
