#include "xdna_gemm/out_of_phase.hpp"

#include <stdexcept>
#include <string>

#include "backends/staged/idle_driver.hpp"
#include "backends/staged/staged_engine.hpp"
#include "tests/support/errors.hpp"
#include "xdna_gemm/xdna_gemm.h"

namespace xdna_gemm::test {
namespace {

// Writes down what the parts do, around products of one element.
struct Journal {
  explicit Journal(Backend backend)
      : context({.backend = backend, .design = {.tile = {16, 8, 16}, .columns = 1}, .threads = 1}) {}

  void multiply(char mark) {
    const float three = 3;
    float square = 0;
    text += mark;
    context.gemm(row_major(&three, 1, 1), row_major(&three, 1, 1), row_major(&square, 1, 1));
    CHECK(square == 9);
  }

  Context context;
  std::string text;
};

TEST_CASE("parts take turns at each product unless the backend is cpu") {
  for (const auto& [backend, expected] :
       {std::pair(Backend::sim, "abc.bc.c."), std::pair(Backend::exact, "abc.bc.c."),
        std::pair(Backend::cpu, "a.bb.ccc.")}) {
    Journal journal(backend);
    run_out_of_phase(3, [&](int part) {
      for (int i = 0; i <= part; ++i) journal.multiply(static_cast<char>('a' + part));
      journal.text += '.';
      CHECK((seconds_out_of_turn() > 0) == (backend != Backend::cpu));
    });
    CHECK(journal.text == expected);
  }
  CHECK(seconds_out_of_turn() == 0);
  CHECK_ERROR(run_out_of_phase(65, [](int /*part*/) {}), "use 0 to 64");
}

TEST_CASE("a part that ends its turn falls behind") {
  Journal journal(Backend::sim);
  end_turn();
  run_out_of_phase(2, [&](int part) {
    if (part == 1) end_turn();
    for (int i = 0; i < 3; ++i) journal.multiply("ab"[part]);
  });
  CHECK(journal.text == "aababb");
}

TEST_CASE("one part's own code runs while the NPU has the other's launch") {
  struct Noting : staged::Pace {
    void start(Shape /*launch*/) override { text += '('; }
    void wait() override { text += ')'; }
    std::string text;
  };
  const auto pace = std::make_shared<Noting>();
  const Context npu = detail::Engine::as_context(
      staged::make_engine(detail::resolve({.backend = Backend::sim}), staged::make_idle_driver(pace)));
  run_out_of_phase(2, [&](int part) {
    const Matrix<float> a(4, 4);
    Matrix<float> c(4, 4);
    pace->text += "aA"[part];
    npu.gemm(a, a, c);
    pace->text += "bB"[part];
    Pending later = npu.submit(a, a, c);
    pace->text += "cC"[part];
    later.wait();
    later.wait();  // no second turn
    pace->text += "dD"[part];
  });
  CHECK(pace->text == "a(A()b(c)B(C)d)D");
}

TEST_CASE("a part's exception waits for the other parts") {
  Journal journal(Backend::sim);
  const auto work = [&](int part) {
    journal.multiply("abc"[part]);
    if (part == 1) throw std::runtime_error("the first");
    journal.multiply("abc"[part]);
    if (part == 0) throw std::runtime_error("the second");
    journal.text += '.';
  };
  CHECK_THROWS_WITH(run_out_of_phase(3, work), "the first");
  CHECK(journal.text == "abcac.");
}

TEST_CASE("a part keeps its turn inside a handler or a parallel region or parts of its own") {
  Journal journal(Backend::sim);
  run_out_of_phase(2, [&](int part) {
    try {
      throw std::runtime_error("handled");
    } catch (const std::runtime_error&) {
      journal.multiply("aA"[part]);
    }
#pragma omp parallel num_threads(1)
    journal.multiply("bB"[part]);
    run_out_of_phase(2, [&](int /*inner*/) { journal.multiply("cC"[part]); });
    journal.multiply("dD"[part]);
    journal.text += '.';
  });
  CHECK(journal.text == "abccdABCCD..");
}

TEST_CASE("C runs parts out of phase") {
  Journal journal(Backend::sim);
  const auto twice = [](int part, void* data) {
    for (int i = 0; i < 2; ++i) static_cast<Journal*>(data)->multiply("ab"[part]);
  };
  CHECK(xdna_gemm_run_out_of_phase(2, twice, &journal) == XDNA_GEMM_OK);
  CHECK(journal.text == "abab");
  CHECK(xdna_gemm_run_out_of_phase(2, nullptr, nullptr) == XDNA_GEMM_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace xdna_gemm::test
