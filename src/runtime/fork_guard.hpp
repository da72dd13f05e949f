// Makes the library work in a forked child, which has only the thread that called fork().
#pragma once

namespace xdna_gemm {

// While one exists, fork() waits, so that no child inherits a lock that is held or a half-changed workspace.
class ForkGuard {
 public:
  ForkGuard();
  ~ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
};

// Whether the calling thread is that one.
bool came_through_fork();

}  // namespace xdna_gemm
