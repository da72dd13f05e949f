// Teams on crowded cores, and a caller's loops. No test here is timed.

#include "src/runtime/team.hpp"

#include <doctest/doctest.h>
#include <omp.h>
#include <sched.h>

#include <fstream>
#include <latch>
#include <thread>

#include "src/runtime/crowding.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/matrices.hpp"
#include "xdna_gemm/context.hpp"
#include "xdna_gemm/parallel.hpp"

namespace xdna_gemm::test {
namespace {

using namespace std::chrono_literals;

// Asks until the answer is yes, and gives up only so that a failure is no hang.
template <class Question>
bool comes_true(const Question& question) {
  for (const auto start = std::chrono::steady_clock::now(); std::chrono::steady_clock::now() - start < 30s;) {
    if (question()) return true;
  }
  return false;
}

// The other thread of a team of two, if both are there.
pid_t teammate() {
  std::latch together(2);
  pid_t other = 0;
  run_team(2, [&](Teammate self) {
    together.arrive_and_wait();
    if (self.index == 1) other = gettid();
  });
  return other;
}

bool is_asleep(pid_t thread) {
  std::string line;
  std::getline(std::ifstream("/proc/self/task/" + std::to_string(thread) + "/stat"), line);
  return line.find(") S ") != std::string::npos;
}

TEST_CASE("threads that queue for one core notice the crowd, and leave OpenMP") {
  cpu_set_t all{};
  sched_getaffinity(0, sizeof all, &all);
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  const std::jthread busy([](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
    }
  });
  CHECK(comes_true([] {
    std::atomic<bool> in_openmp = false;
    run_team(2, [&](Teammate /*self*/) {
      in_openmp = omp_in_parallel() != 0;
      for (const auto start = std::chrono::steady_clock::now();
           std::chrono::steady_clock::now() - start < 1ms;) {
      }
    });
    return !in_openmp;
  }));
  sched_setaffinity(0, sizeof all, &all);
}

TEST_CASE("a teammate does not stay on the core of an earlier leader that was pinned") {
  cpu_set_t all{};
  sched_getaffinity(0, sizeof all, &all);
  const int core = sched_getcpu();
  const auto lead_from_core = [&](bool stays_pinned) {
    cpu_set_t one{};
    CPU_SET(core, &one);
    sched_setaffinity(0, sizeof one, &one);
    if (!stays_pinned) sched_setaffinity(0, sizeof all, &all);
    cpu_set_t teammates{};
    sched_getaffinity(teammate(), sizeof teammates, &teammates);
    return CPU_ISSET(core, &teammates) == 0 || sched_getcpu() != core;
  };
  teammate();
  bool is_apart = false;
  for (const bool stays_pinned : {true, false})
    std::jthread([&] { is_apart = lead_from_core(stays_pinned); }).join();
  CHECK(is_apart == (CPU_COUNT(&all) > 1));
}

TEST_CASE("leaders that take turns share one teammate, which sleeps when they do") {
  teammate();
  pid_t second = 0;
  std::jthread([&] { second = teammate(); }).join();
  CHECK(teammate() == second);
  CHECK(comes_true([&] { return is_asleep(second); }));
}

TEST_CASE("deputies give the same bits, with more threads than cores") {
  Random random(1);
  const Matrix<float> values = gaussian(random, 1, 80000);
  // Thin, in blocks of their own, shared, and in several spans.
  for (const Shape shape :
       {Shape{2, 900, 700}, Shape{90, 100, 130}, Shape{300, 900, 500}, Shape{40, 70000, 100}}) {
    const MatrixView<const float> a{values.view().data, shape.m, shape.k, 3, 1};
    const MatrixView<const float> b{values.view().data, shape.k, shape.n, 1, 5};
    Matrix<float> expected(shape.m, shape.n);
    Context({.threads = 1}).gemm(a, b, expected);
    Matrix<float> c(shape.m, shape.n);
    assume_crowding(5s);
    Context({.threads = 7}).gemm(a, b, c);
    CHECK(count_differences(c, expected) == 0);
  }
}

TEST_CASE("a loop visits each index once, and no two threads have one number") {
  for (const bool crowded : {false, true}) {
    constexpr int threads = 5;
    std::vector<int> visits(1000);
    std::array<std::atomic<int>, threads> holders{};
    std::atomic<int> clashes = 0;
    if (crowded) assume_crowding(1s);
    parallel_for(std::ssize(visits), threads, [&](Index begin, Index end, int thread) {
      clashes += holders.at(thread)++;
      parallel_for(end - begin, threads, [&, outer = gettid()](Index first, Index last, int /*thread*/) {
        clashes += gettid() != outer ? 1 : 0;
        for (Index i = first; i < last; ++i) ++visits[begin + i];
      });
      std::this_thread::yield();
      --holders.at(thread);
    });
    CHECK(clashes == 0);
    CHECK(visits == std::vector(visits.size(), 1));
  }
}

TEST_CASE("a loop hands on its body's exception, and refuses nonsense") {
  const auto throws = [](Index /*begin*/, Index end, int /*thread*/) {
    if (end == 100) throw std::range_error("the last");
  };
  CHECK_THROWS_AS(parallel_for(100, 3, throws), std::range_error);
  CHECK_ERROR(parallel_for(-1, 3, throws), "-1 turns");
  CHECK_ERROR(parallel_for(1, -3, throws), "-3 threads");
}

}  // namespace
}  // namespace xdna_gemm::test
