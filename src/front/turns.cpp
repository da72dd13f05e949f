#include "src/front/turns.hpp"

#include <omp.h>

#include <chrono>
#include <deque>
#include <exception>
#include <utility>

#include "src/runtime/fiber.hpp"
#include "src/runtime/threads.hpp"
#include "support/fail.hpp"

namespace xdna_gemm {
namespace {

// What the C++ and OpenMP runtimes keep for each thread, and so what parts must leave as they found it.
struct ThreadState {
  int parallel_regions = omp_get_level();
  bool in_team = is_in_team();
  int exceptions_in_flight = std::uncaught_exceptions();
  std::exception_ptr being_handled = std::current_exception();

  friend bool operator==(const ThreadState&, const ThreadState&) = default;
};

struct TurnTaker {
  explicit TurnTaker(std::function<void()> work) : fiber(std::move(work)) {}

  Fiber fiber;
  const ThreadState between_turns;
  std::chrono::duration<double> out_of_turn{};
};

thread_local TurnTaker* turn_holder = nullptr;

}  // namespace

bool detail::is_taking_turns() {
  return turn_holder != nullptr && turn_holder->between_turns == ThreadState();
}

void end_turn() {
  if (!detail::is_taking_turns()) return;
  TurnTaker& self = *turn_holder;
  const auto left = std::chrono::steady_clock::now();
  self.fiber.suspend();
  self.out_of_turn += std::chrono::steady_clock::now() - left;
}

void run_out_of_phase(int parts, const std::function<void(int part)>& work) {
  if (parts < 0 || parts > max_parts_out_of_phase) {
    fail(ErrorCode::invalid_argument, "cannot run {} parts out of phase: use 0 to {}", parts,
         max_parts_out_of_phase);
  }
  if (parts == 1) return work(0);
  std::exception_ptr first_error;
  std::deque<TurnTaker> takers;
  for (int part = 0; part < parts; ++part) {
    takers.emplace_back([&, part] {
      try {
        work(part);
      } catch (...) {
        if (!first_error) first_error = std::current_exception();
      }
    });
  }
  TurnTaker* const caller = turn_holder;
  for (int running = parts; running > 0;) {
    for (TurnTaker& taker : takers) {
      if (taker.fiber.has_ended()) continue;
      turn_holder = &taker;
      taker.fiber.resume();
      if (taker.fiber.has_ended()) --running;
    }
  }
  turn_holder = caller;
  if (first_error) std::rethrow_exception(first_error);
}

double seconds_out_of_turn() { return turn_holder != nullptr ? turn_holder->out_of_turn.count() : 0; }

}  // namespace xdna_gemm
