// Products on every target against an f64 reference.

#include <doctest/doctest.h>

#include <bit>
#include <cmath>
#include <limits>

#include "support/integer_check.hpp"
#include "tests/support/matrices.hpp"
#include "xdna_gemm/context.hpp"

namespace xdna_gemm::test {
namespace {

std::vector<Context> every_context(int threads) {
  std::vector<Context> contexts;
  for (const std::string& target : cpu_targets()) {
    for (const Format format : {Format::bf16, Format::f32}) {
      contexts.push_back(Context({.design = {.format = format}, .threads = threads, .cpu_target = target}));
    }
  }
  return contexts;
}

std::string describe(const Context& context, Shape shape) {
  return to_string(shape) + " in " + std::string(to_string(context.design().format)) + " on " +
         std::string(context.cpu_target());
}

Index count_beyond_bound(MatrixView<const float> c, const ReferenceProduct& expected, Index k) {
  const double bound = rounding_bound(k);
  Index count = 0;
  for (Index i = 0; i < c.rows; ++i) {
    for (Index j = 0; j < c.cols; ++j) {
      count += std::abs(c(i, j) - expected.sum(i, j)) <= bound * expected.magnitude(i, j) ? 0 : 1;
    }
  }
  return count;
}

// Sizes 0 to 10, and either side of each power of two and of each register block.
Index ragged_size(Random& random) {
  constexpr Index edges[] = {12, 16, 24, 32, 48, 64, 96, 128};
  if (uniform(random, 0, 2) == 0) return uniform(random, 0, 10);
  return edges[uniform(random, 0, std::ssize(edges) - 1)] + uniform(random, -1, 1);
}

}  // namespace

TEST_CASE("ragged shapes in every layout stay within the summation bound on every target") {
  Random random(1);
  const std::vector<Context> contexts = every_context(3);
  for (int trial = 0; trial < 250; ++trial) {
    const Shape shape{ragged_size(random), ragged_size(random), ragged_size(random)};
    const Matrix<float> a = gaussian(random, shape.m, shape.k);
    const Matrix<float> b = gaussian(random, shape.k, shape.n);
    const ReferenceProduct plain = reference_product(a, b);
    const ReferenceProduct rounded = reference_product(reference_bf16(a), reference_bf16(b));
    const Strided<float> a_strided(a, any_layout(random));
    const Strided<float> b_strided(b, any_layout(random));
    for (const Context& context : contexts) {
      INFO(describe(context, shape));
      const Strided<float> c(Matrix<float>(shape.m, shape.n), any_layout(random));
      context.gemm(a_strided.view(), b_strided.view(), c.view());
      CHECK(count_beyond_bound(c.view(), context.design().format == Format::f32 ? plain : rounded, shape.k) ==
            0);
      CHECK(c.gaps_are_untouched());
    }
  }
}

TEST_CASE("bf16 inputs and a packed B give the bits of their f32 originals") {
  Random random(2);
  const std::vector<Context> contexts = every_context(2);
  for (int trial = 0; trial < 80; ++trial) {
    const Index deep = trial % 8 == 0 ? 800 : 0;
    const Shape shape{ragged_size(random), ragged_size(random) + deep, ragged_size(random)};
    const Matrix<float> a = reference_bf16(gaussian(random, shape.m, shape.k));
    const Matrix<float> b = reference_bf16(gaussian(random, shape.k, shape.n));
    const Strided<Bf16> a_narrow(a, any_layout(random));
    const Strided<Bf16> b_narrow(b, any_layout(random));
    for (const Context& context : contexts) {
      INFO(describe(context, shape));
      Matrix<float> expected(shape.m, shape.n);
      Matrix<float> narrow = expected;
      Matrix<float> packed = expected;
      context.gemm(a, b, expected);
      context.gemm(a_narrow.view(), b_narrow.view(), narrow);
      context.gemm(a, context.pack(b_narrow.view()), packed);
      CHECK(count_differences(narrow, expected) == 0);
      CHECK(count_differences(packed, expected) == 0);
    }
  }
}

TEST_CASE("a few rows or columns have the bits that they have in a larger product") {
  Random random(9);
  for (int trial = 0; trial < 48; ++trial) {
    const Shape shape{24, uniform(random, 1, trial % 7 == 0 ? 2100 : 90), uniform(random, 32, 1100)};
    const Index few = trial % 16 + 1;
    Matrix<float> a = gaussian(random, shape.m, shape.k);
    Matrix<float> b = gaussian(random, shape.k, shape.n);
    for (Index k = 0; k < shape.k; ++k) {  // this sum underflows to -0
      a(0, k) = -0x1p-100F;
      b(k, 0) = 0x1p-100F;
    }
    Matrix<float> b_transposed(shape.n, shape.k);
    for (Index k = 0; k < shape.k; ++k) {
      for (Index col = 0; col < shape.n; ++col) b_transposed(col, k) = b(k, col);
    }
    const MatrixView<const float> rows = MatrixView<const float>(a).block(0, 0, few, shape.k);
    for (const CpuTarget target : runnable_targets()) {
      const Context context({.design = {.format = trial % 3 == 0 ? Format::f32 : Format::bf16},
                             .threads = trial % 5 + 1,
                             .cpu_target = std::string(target.name())});
      Matrix<float> whole(shape.m, shape.n);
      context.gemm(a, b, whole);
      const MatrixView<const float> expected = MatrixView<const float>(whole).block(0, 0, few, shape.n);
      Matrix<float> wide(few, shape.n);
      context.gemm(rows, b, wide);
      Matrix<float> tall(shape.n, few);
      context.gemm(b_transposed, rows.transposed(), tall);
      INFO(few, " rows of ", to_string(shape), " on ", target.name());
      CHECK(count_differences(wide, expected) == 0);
      CHECK(count_differences(tall.transposed(), expected) == 0);
      CHECK(std::signbit(wide(0, 0)) == std::signbit(whole(0, 0)));
    }
  }
}

TEST_CASE("threads that take a block of C each give the bits of one thread") {
  Random random(10);
  for (const Shape shape : {Shape{301, 5, 700}, {19, 300, 523}, {150, 151, 149}, {1000, 33, 9}}) {
    const Matrix<float> a = gaussian(random, shape.m, shape.k);
    const Matrix<float> b = gaussian(random, shape.k, shape.n);
    const Matrix<float> before = gaussian(random, shape.m, shape.n);
    const Matrix<float> bias = gaussian(random, 1, shape.n);
    for (const std::string& target : cpu_targets()) {
      const auto product = [&](int threads) {
        Matrix<float> c = before;
        Context({.threads = threads, .cpu_target = target})
            .gemm(a, b, c, {.alpha = 3, .beta = 0.5F, .bias = bias.values()});
        return c;
      };
      INFO(to_string(shape), " on ", target);
      const Matrix<float> alone = product(1);
      for (const int threads : {2, 6}) CHECK(count_differences(product(threads), alone) == 0);
    }
  }
}

TEST_CASE("products that need several blocks and spans and sweeps are exact on small integers") {
  Random random(3);
  const Shape shapes[] = {{1700, 20, 1801}, {1801, 20, 1700}, {50, 60001, 70}, {70, 60001, 17},
                          {1, 9000, 333},   {9001, 3, 1},     {16, 1601, 400}, {5, 40, 30011}};
  for (const Shape shape : shapes) {
    const Matrix<float> a = small_integers(random, shape.m, shape.k);
    const Matrix<float> b = small_integers(random, shape.k, shape.n);
    for (const std::string& target : cpu_targets()) {
      const Context context({.threads = 3, .cpu_target = target});
      INFO(describe(context, shape));
      Matrix<float> c(shape.m, shape.n);
      context.gemm(a, b, c);
      CHECK(count_inexact_rows(a, b, c, random) == 0);
      Matrix<float> from_packed(shape.m, shape.n);
      context.gemm(a, context.pack(b), from_packed);
      CHECK(count_differences(from_packed, c) == 0);
    }
  }
}

TEST_CASE("a stride of zero repeats an input's row or column") {
  const float column[] = {1, 2, 3};
  const float two = 2;
  Matrix<float> c(3, 2);
  Context().gemm(MatrixView<const float>{column, 3, 5, 1, 0}, MatrixView<const float>{&two, 5, 2, 0, 0}, c);
  CHECK(std::vector(c.values().begin(), c.values().end()) == std::vector<float>{10, 10, 20, 20, 30, 30});
}

TEST_CASE("a NaN or an infinity reaches its own row and column and no other") {
  Random random(4);
  Matrix<float> a = small_integers(random, 19, 37);
  Matrix<float> b = small_integers(random, 37, 53);
  a(18, 36) = std::numeric_limits<float>::quiet_NaN();
  b(36, 52) = std::numeric_limits<float>::infinity();
  const ReferenceProduct reference = reference_product(a, b);
  Matrix<float> expected(19, 53);
  std::ranges::copy(reference.sum.values(), expected.values().begin());
  for (const Context& context : every_context(1)) {
    Matrix<float> c(19, 53);
    context.gemm(a, b, c);
    CHECK(count_differences(c, expected) == 0);
  }
}

TEST_CASE("subnormal inputs count as zero in bf16 and are kept in f32") {
  const float tiny = 0x1p-127F;
  const float large = 0x1p100F;
  for (const Context& context : every_context(1)) {
    float c = -1;
    context.gemm(row_major(&tiny, 1, 1), row_major(&large, 1, 1), row_major(&c, 1, 1));
    CHECK(c == (context.design().format == Format::f32 ? 0x1p-27F : 0));
  }
}

// One at a time, since any of them sends a whole block the long way.
TEST_CASE("each awkward input is rounded by the contract on every route") {
  constexpr std::uint32_t awkward[] = {
      0x3F808000, 0x3F818000, 0x3F808001, 0x3FFF8000, 0x3FFFFFFF,  // ties, and the end of a binade
      0x00000001, 0x007FFFFF, 0x00800000, 0x00808001,              // either side of the subnormals
      0x777FFEFF, 0x777FFFFF, 0x77808001, 0x7F7F7FFF, 0x7F7F8000,  // either side of 2^112, and of overflow
      0x7F800000, 0x7F800001, 0x7FC0FFFF};
  Random random(8);
  for (const std::string& target : cpu_targets()) {
    const Context context({.threads = 1, .cpu_target = target});
    // Small, blocked, and thin in two steps of K with an edge.
    for (const Shape shape : {Shape{3, 5, 4}, Shape{17, 70, 20}, Shape{1, 1043, 37}, Shape{3, 40, 37}}) {
      Matrix<float> a(shape.m, shape.k);
      Matrix<float> b = small_integers(random, shape.k, shape.n);
      Matrix<float> c(shape.m, shape.n);
      for (const std::uint32_t bits : awkward) {
        const float value = std::bit_cast<float>(bits | (uniform(random, 0, 1) == 0 ? 0 : 0x80000000));
        const Index col = uniform(random, 0, shape.n - 2);
        const Index depth = shape.k - uniform(random, 1, std::min<Index>(shape.k - 1, 12));
        Matrix<float> planted = b;
        for (Index k = 0; k < shape.k; ++k) {
          planted(k, col) = k == depth ? value : 0;
          a(0, k) = 1;
        }
        float neighbour = 0;
        for (Index k = 0; k < shape.k; ++k) neighbour += b(k, col + 1);
        for (const Layout layout : {Layout::rows, Layout::cols}) {
          INFO(describe(context, shape), " with ", bits);
          context.gemm(a, Strided<float>(planted, layout).view(), c);
          CHECK((std::isnan(value) ? std::isnan(c(0, col)) : c(0, col) == reference_bf16(value)));
          CHECK(c(0, col + 1) == neighbour);
        }
      }
    }
  }
}

TEST_CASE("sums of positive values are not biased low") {
  Random random(5);
  Matrix<float> a = gaussian(random, 32, 512);
  Matrix<float> b = gaussian(random, 512, 32);
  for (Matrix<float>* matrix : {&a, &b}) {
    for (float& value : matrix->values()) value = std::abs(value);
  }
  Matrix<float> c(32, 32);
  Context().gemm(a, b, c);
  const ReferenceProduct unrounded = reference_product(a, b);
  double mean_error = 0;
  for (Index i = 0; i < 1024; ++i) mean_error += (c.values()[i] / unrounded.sum.values()[i] - 1) / 1024;
  // Truncated inputs would give about -2^-8. The mean of 2^14 rounding errors of at most 2^-8 has a standard
  // deviation below 2^-15.
  CHECK(std::abs(mean_error) < 0x1p-13);
}

}  // namespace xdna_gemm::test
