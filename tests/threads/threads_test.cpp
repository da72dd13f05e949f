// Every kind of concurrency that the library offers. `make test-threads` runs these under ThreadSanitizer.

#include <doctest/doctest.h>

#include <array>
#include <functional>
#include <latch>
#include <numeric>
#include <thread>

#include "support/integer_check.hpp"
#include "tests/support/matrices.hpp"
#include "tests/support/random_program.hpp"
#include "tests/support/scratch_folder.hpp"
#include "xdna_gemm/context.hpp"
#include "xdna_gemm/manifest.hpp"
#include "xdna_gemm/xdna_gemm.h"

namespace xdna_gemm::test {
namespace {

constexpr int callers = 8;
constexpr Design quick_design{.tile = {32, 32, 32}, .columns = 2};

// Starts the callers together, and returns the sum of their results.
Index sum_over_callers(const std::function<Index(int caller, Random& random)>& work) {
  std::array<Index, callers> results{};
  std::latch start(callers);
  {
    std::array<std::jthread, callers> threads;
    for (int caller = 0; caller < callers; ++caller) {
      threads[caller] = std::jthread([&, caller] {
        Random random(caller);
        start.arrive_and_wait();
        results[caller] = work(caller, random);
      });
    }
  }
  return std::accumulate(results.begin(), results.end(), Index{0});
}

// `given` is B itself, or packed.
template <class B>
Index wrong_rows(const Context& context, InputView a, InputView b, const B& given, Random& random) {
  Matrix<float> c(a.rows(), b.cols());
  context.gemm(a, given, c);
  return count_inexact_rows(a, b, c, random);
}

// Each caller has its own count of rows, so they need different plans and amounts of scratch memory.
void check_shared(const Context& context) {
  INFO(to_string(context.backend()), " on ", context.threads(), " threads");
  Random setup(1);
  const Matrix<float> a = small_integers(setup, 150, 70);
  const Matrix<float> b = small_integers(setup, 70, 140);
  const PackedMatrix shared = context.pack(b);
  const Index wrong = sum_over_callers([&](int caller, Random& random) {
    const auto rows = a.view().block(0, 0, 1 + 21 * caller, 70);
    const Matrix<float> own_b = small_integers(random, 70, 20 + caller);
    Index count = wrong_rows(context, rows, b, shared, random) + wrong_rows(context, rows, b, b, random);
    // Packing, refilling and destroying one matrix must not disturb the others' products.
    PackedMatrix own = Context(context).pack(b.view().block(0, 0, 70, own_b.cols()));
    own.refill(own_b);
    count += wrong_rows(context, rows, own_b, own, random);
    static_cast<void>(context.scratch_bytes());
    static_cast<void>(context.families_used());
    return count + wrong_rows(context, rows, b, shared, random);
  });
  CHECK(wrong == 0);
}

void check_team(const ContextOptions& options, const std::vector<Shape>& shapes) {
  const Context context(options);
  Random random(2);
  for (const Shape shape : shapes) {
    INFO(to_string(shape), " in ", to_string(context.design().format), " on ", context.threads(),
         " threads of ", context.cpu_target());
    const Matrix<float> a = small_integers(random, shape.m, shape.k);
    const Matrix<float> w = small_integers(random, shape.n, shape.k);
    CHECK(wrong_rows(context, a, w.transposed(), w.transposed(), random) == 0);
    CHECK(wrong_rows(context, a, w.transposed(), context.pack(w.transposed()), random) == 0);

    // The other layout of each operand, and an epilogue that reads C.
    Matrix<float> c(shape.n, shape.m);
    const auto a_by_cols = col_major(a.values().data(), shape.m, shape.k);
    const auto b_by_rows = row_major(w.values().data(), shape.k, shape.n);
    context.gemm(a_by_cols, b_by_rows, c.transposed(), {.beta = 1});
    CHECK(count_inexact_rows(a_by_cols, b_by_rows, c.transposed(), random) == 0);
  }
}

}  // namespace

TEST_CASE("callers that submit to one shared context each get their own results") {
  const Context context({.backend = Backend::sim,
                         .design = {.tile = {16, 8, 16}, .columns = 1},
                         .threads = 1,
                         .npu_share = 0.5});
  CHECK(sum_over_callers([&](int /*caller*/, Random& random) {
          return RandomProgram(context, 24, 16, random).run(8);
        }) == 0);
}

TEST_CASE("many callers share a context and a packed matrix") {
  for (const Backend backend : {Backend::cpu, Backend::exact, Backend::sim}) {
    for (const int threads : {1, 3})
      check_shared(Context({.backend = backend, .design = quick_design, .threads = threads}));
  }
}

TEST_CASE("many callers share the choice between a manifest's families") {
  const ScratchFolder folder;
  const std::vector<ProblemRequest> listed{{{150, 70, 140}}};
  write_manifest(folder.path(), make_manifest(listed, {.design = quick_design, .narrow_family = true}));
  for (const Backend backend : {Backend::exact, Backend::sim})
    check_shared(Context({.backend = backend, .manifest = folder.path(), .threads = 2}));
}

TEST_CASE("a cpu team shares one product on every target") {
  // Wide, tall, deep, and a few rows: each divides the work in its own way.
  const std::vector<Shape> shapes{{50, 130, 700}, {700, 130, 50}, {70, 2100, 70}, {3, 300, 900}};
  for (const std::string& target : cpu_targets()) check_team({.threads = 3, .cpu_target = target}, shapes);
  for (const int threads : {2, 16}) check_team({.threads = threads}, shapes);
  for (const Format format : {Format::f32, Format::bfp16})
    check_team({.design = {.device = npu2, .format = format}, .threads = 4}, shapes);
}

TEST_CASE("an exact or sim team shares one product") {
  // The host's passes take a team only from 2^15 elements.
  for (const Backend backend : {Backend::exact, Backend::sim})
    check_team({.backend = backend, .design = quick_design, .threads = 3}, {{200, 170, 200}});
}

TEST_CASE("many C callers make the default context at once and each keeps its own error") {
  const Index wrong = sum_over_callers([](int caller, Random& /*random*/) {
    const auto x = static_cast<float>(caller);
    float square = -1;
    const auto multiply = [&](int lda) {
      return xdna_gemm_sgemm(101, 111, 111, 1, 1, 1, 1, &x, lda, &x, 1, 0, &square, 1);
    };
    const bool right =
        multiply(1) == XDNA_GEMM_OK && square == x * x && multiply(-caller) != XDNA_GEMM_OK &&
        xdna_gemm_last_error() == "lda is " + std::to_string(-caller) + " but must be at least 1";
    return right ? 0 : 1;
  });
  CHECK(wrong == 0);
}

}  // namespace xdna_gemm::test
