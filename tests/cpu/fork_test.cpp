#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <functional>
#include <thread>

#include "support/integer_check.hpp"
#include "tests/support/matrices.hpp"
#include "xdna_gemm/context.hpp"

namespace xdna_gemm::test {

namespace {

int private_value = 0;
#pragma omp threadprivate(private_value)

bool is_right(const Context& context, Index size) {
  Random random(size);
  const Matrix<float> a = small_integers(random, size, size);
  Matrix<float> c(size, size);
  context.gemm(a, a, c);
  return count_inexact_rows(a, a, c, random) == 0;
}

bool holds_in_child(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // a hang then fails the test
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST_CASE("a forked child multiplies while its parent had products running") {
  for (const Backend backend : {Backend::cpu, Backend::exact, Backend::sim}) {
    const Context context({.backend = backend, .design = {.tile = {32, 32, 32}, .columns = 2}, .threads = 2});
    std::jthread busy;
#ifdef NDEBUG  // AddressSanitizer's allocator is not safe across such a fork
    busy = std::jthread([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) is_right(context, 100);
    });
#endif
    REQUIRE(is_right(context, 200));
    CHECK_MESSAGE(holds_in_child([&] { return is_right(context, 200); }), to_string(backend));
    CHECK(is_right(context, 200));
  }
}

TEST_CASE("the first product may come in a child of a program that has used OpenMP") {
  std::atomic<int> team = 0;
#pragma omp parallel num_threads(2)
  ++team;
  REQUIRE(team == 2);
  const auto multiplies = [] { return is_right(Context({.threads = 2}), 200); };
  CHECK(holds_in_child([&] { return multiplies() && holds_in_child(multiplies); }));
}

TEST_CASE("a fork leaves the parent's own OpenMP threads as they were") {
#pragma omp parallel num_threads(2)
  private_value = 7;
  REQUIRE(is_right(Context({.threads = 2}), 200));
  REQUIRE(holds_in_child([] { return true; }));
  std::atomic<int> total = 0;
#pragma omp parallel num_threads(2)
  total += private_value;
  CHECK(total == 14);
}

#ifdef NDEBUG
TEST_CASE("a fork during a query leaves no lock held") {
  const Context context(
      {.backend = Backend::sim, .design = {.tile = {16, 8, 16}, .columns = 1}, .npu_share = 0.5});
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested())
      std::ignore = std::tuple(context.scratch_bytes(), context.counters(), context.families_used(),
                               context.share_choices());
  });
  for (int i = 0; i < 50; ++i) REQUIRE(holds_in_child([&] { return is_right(context, 32); }));
}
#endif

}  // namespace
}  // namespace xdna_gemm::test
