#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "support/integer_check.hpp"
#include "tests/support/matrices.hpp"
#include "xdna_gemm/context.hpp"

namespace xdna_gemm::test {

TEST_CASE("a forked child multiplies while its parent had products running") {
  for (const Backend backend : {Backend::cpu, Backend::exact, Backend::sim}) {
    const Context context({.backend = backend, .design = {.tile = {32, 32, 32}, .columns = 2}, .threads = 2});
    const auto is_right = [&](Index size) {
      Random random(size);
      const Matrix<float> a = small_integers(random, size, size);
      Matrix<float> c(size, size);
      context.gemm(a, a, c);
      return count_inexact_rows(a, a, c, random) == 0;
    };
    std::jthread busy;
#ifdef NDEBUG  // AddressSanitizer's allocator is not safe across such a fork
    busy = std::jthread([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) is_right(100);
    });
#endif
    REQUIRE(is_right(200));
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);  // a hang then fails the test
      _exit(is_right(200) ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK_MESSAGE(status == 0, to_string(backend));
    CHECK(is_right(200));
  }
}

}  // namespace xdna_gemm::test
