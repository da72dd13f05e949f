#include "src/runtime/fiber.hpp"

#include <sys/mman.h>

#include <new>
#include <utility>

// A sanitizer must be told when the stack changes. These are null in a program that has none.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** frames, const void* stack, std::size_t bytes);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* frames, const void** stack, std::size_t* bytes);
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_destroy_fiber(void* fiber);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace xdna_gemm {
namespace {

constexpr std::size_t fiber_stack_bytes = std::size_t{8} << 20;  // as a thread's
constexpr std::size_t fiber_guard_bytes = std::size_t{1} << 20;  // below it, so that an overflow faults

thread_local Fiber* resumed_fiber = nullptr;  // makecontext() passes no pointer

}  // namespace

Fiber::Fiber(std::function<void()> body)
    : body_(std::move(body)),
      mapping_(mmap(nullptr, fiber_guard_bytes + fiber_stack_bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0)) {
  if (mapping_ == MAP_FAILED) throw std::bad_alloc();
  mprotect(mapping_, fiber_guard_bytes, PROT_NONE);
  getcontext(&inside_.registers);
  inside_.stack = inside_.registers.uc_stack.ss_sp = static_cast<char*>(mapping_) + fiber_guard_bytes;
  inside_.stack_bytes = inside_.registers.uc_stack.ss_size = fiber_stack_bytes;
  makecontext(&inside_.registers, enter, 0);
  if (__tsan_create_fiber != nullptr) {
    outside_.tsan_state = __tsan_get_current_fiber();
    inside_.tsan_state = __tsan_create_fiber(0);
  }
}

Fiber::~Fiber() {
  if (__tsan_destroy_fiber != nullptr) __tsan_destroy_fiber(inside_.tsan_state);
  munmap(mapping_, fiber_guard_bytes + fiber_stack_bytes);
}

void Fiber::resume() {
  resumed_fiber = this;
  switch_sides(outside_, inside_);
}

void Fiber::suspend() { switch_sides(inside_, outside_); }

void Fiber::enter() {
  Fiber& self = *resumed_fiber;
  arrive(self.inside_, self.outside_);
  self.body_();
  self.ended_ = true;
  self.suspend();
}

void Fiber::switch_sides(Side& from, Side& to) const {
  if (__sanitizer_start_switch_fiber != nullptr)
    __sanitizer_start_switch_fiber(ended_ ? nullptr : &from.asan_frames, to.stack, to.stack_bytes);
  if (__tsan_switch_to_fiber != nullptr) __tsan_switch_to_fiber(to.tsan_state, 0);
  swapcontext(&from.registers, &to.registers);
  arrive(from, to);
}

void Fiber::arrive(Side& here, Side& from) {
  if (__sanitizer_finish_switch_fiber != nullptr)
    __sanitizer_finish_switch_fiber(here.asan_frames, &from.stack, &from.stack_bytes);
}

}  // namespace xdna_gemm
