// A forked child shares its parent's device, contexts and mapped buffers with it. If the child used or closed
// any of them, the parent's products would go wrong.
#pragma once

#include <unistd.h>

#include <memory>
#include <utility>

#include "support/fail.hpp"

namespace xdna_gemm::npu {

inline void check_not_forked(pid_t owner) {
  if (getpid() == owner) return;
  fail(ErrorCode::unsupported,
       "this process was forked from one that had opened the NPU, and so cannot use it: start it afresh (in "
       "Python, "
       "with multiprocessing's \"spawn\"), or open the NPU only after the fork");
}

// A value that only the process which made it can reach. Any other leaks it.
template <class T>
class ProcessBound {
 public:
  template <class... Args>
  explicit ProcessBound(Args&&... args) : value_(std::make_unique<T>(std::forward<Args>(args)...)) {}
  ProcessBound(const ProcessBound&) = delete;
  ProcessBound& operator=(const ProcessBound&) = delete;
  ~ProcessBound() {
    if (getpid() != owner_) std::ignore = value_.release();
  }

  T& operator*() const {
    check_not_forked(owner_);
    return *value_;
  }
  T* operator->() const { return &**this; }

 private:
  std::unique_ptr<T> value_;
  pid_t owner_ = getpid();
};

}  // namespace xdna_gemm::npu
