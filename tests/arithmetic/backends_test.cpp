// The vectorised arithmetic against the scalar models.

#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/support/errors.hpp"
#include "tests/support/matrices.hpp"
#include "xdna_gemm/arithmetic.hpp"
#include "xdna_gemm/context.hpp"
#include "xdna_gemm/plan.hpp"

namespace xdna_gemm::test {
namespace {

const Design designs[] = {{},
                          {.device = npu2},
                          {.device = npu2, .format = Format::bfp16},
                          {.device = npu2, .format = Format::bfp16, .rounding = Rounding::floor}};

// Exponents from `low` to `high`. One value in eight is zero, and one in eight has every significand bit set.
Matrix<float> spread(Random& random, Index rows, Index cols, int low, int high) {
  Matrix<float> matrix(rows, cols);
  for (float& value : matrix.values()) {
    const Index kind = uniform(random, 0, 7);
    const Index significand = kind == 0 ? 0 : kind == 1 ? 255 : uniform(random, 128, 255);
    value = std::ldexp(static_cast<float>(random() % 2 == 0 ? significand : -significand),
                       static_cast<int>(uniform(random, low, high)) - 7);
  }
  return matrix;
}

// Makes neighbouring products, or neighbouring groups of them, cancel.
void make_cancel(Matrix<float>& a, Matrix<float>& b, Index distance) {
  for (Index k = distance; k < a.cols(); ++k) {
    if (k / distance % 2 == 0 || k % 5 == 0) continue;
    for (Index i = 0; i < a.rows(); ++i) a(i, k) = -a(i, k - distance);
    for (Index j = 0; j < b.cols(); ++j) b(k, j) = b(k - distance, j);
  }
}

Matrix<float> by_the_model(const Design& design, InputView a, InputView b) {
  Matrix<float> c(a.rows(), b.cols());
  for (Index i = 0; i < c.rows(); ++i) {
    for (Index j = 0; j < c.cols(); ++j) c(i, j) = model_element(arithmetic_of(design), a, b, i, j);
  }
  return c;
}

// Each row as the design's format leaves it.
Matrix<float> quantised_rows(MatrixView<const float> matrix, const Design& design) {
  Matrix<float> result(matrix.rows, matrix.cols);
  for (Index i = 0; i < matrix.rows; ++i) {
    for (Index first = 0; first < matrix.cols; first += 8) {
      std::array<float, 8> values{};
      const Index count = std::min<Index>(8, matrix.cols - first);
      for (Index k = 0; k < count; ++k) values[k] = reference_bf16(matrix(i, first + k));
      const Bfp16Block block = to_bfp16(values, design.rounding);
      for (Index k = 0; k < count; ++k) {
        result(i, first + k) = design.format == Format::bf16
                                   ? values[k]
                                   : std::ldexp(static_cast<float>(block.mantissas[k]), block.exponent - 133);
      }
    }
  }
  return result;
}

}  // namespace

TEST_CASE("exact gives the scalar model's bits on every target") {
  // The later ones put products either side of where the vector code flushes, and of where it gives up.
  constexpr std::pair<int, int> ranges[] = {{-2, 2},    {-14, 14},   {-55, 55},  {-135, 50},
                                            {55, 64},   {-127, 127}, {-75, -55}, {-68, -64},
                                            {-90, -62}, {30, 36},    {34, 40}};
  constexpr float specials[] = {std::numeric_limits<float>::infinity(),
                                -std::numeric_limits<float>::infinity(),
                                std::numeric_limits<float>::quiet_NaN(), 0x1.FEp127F};
  Random random(1);
  for (int trial = 0; trial < 88; ++trial) {
    const auto [low, high] = ranges[trial % std::size(ranges)];
    const Shape shape{uniform(random, 1, 20), uniform(random, 1, 80), uniform(random, 1, 36)};
    Matrix<float> a = spread(random, shape.m, shape.k, low, high);
    Matrix<float> b = spread(random, shape.k, shape.n, low, high);
    if (trial % 3 != 0) make_cancel(a, b, trial % 3 == 1 ? 1 : 8);
    for (int count = 0; trial % 4 == 3 && count < 3; ++count) {
      const std::span<float> values = (count == 0 ? a : b).values();
      values[random() % values.size()] = specials[random() % std::size(specials)];
    }
    const Strided<float> a_strided(a, any_layout(random));
    const Strided<float> b_strided(b, any_layout(random));
    for (const Design& design : designs) {
      const Matrix<float> expected = by_the_model(design, a, b);
      for (const std::string& target : cpu_targets()) {
        Matrix<float> c(shape.m, shape.n);
        Context({.backend = Backend::exact, .design = design, .cpu_target = target})
            .gemm(a_strided.view(), b_strided.view(), c);
        CHECK_MESSAGE(count_differences(c, expected) == 0, "trial ", trial, ": ", to_string(design), " on ",
                      target);
      }
    }
  }
}

TEST_CASE("exact spans pieces and threads and takes a packed B and an epilogue") {
  Random random(2);
  const Matrix<float> a = gaussian(random, 131, 70);
  const Matrix<float> b = gaussian(random, 70, 259);
  Matrix<float> expected = by_the_model({}, a, b);
  for (float& value : expected.values()) value = 2 * value + 1;
  const std::vector<float> bias(259, 1);
  const Context context({.backend = Backend::exact, .threads = 3});
  Matrix<float> c(131, 259);
  context.gemm(a, context.pack(b), c, {.alpha = 2, .bias = bias});
  CHECK(count_differences(c, expected) == 0);
}

TEST_CASE("exact starts each slice of K from zero and adds them in order") {
  Random random(3);
  const Shape shape{1, 1'100'000, 1};
  const Matrix<float> a = gaussian(random, 1, shape.k);
  const Matrix<float> b = gaussian(random, shape.k, 1);
  const Plan plan = make_plan(shape);
  REQUIRE(plan.grid.k == 3);
  float expected = 0;
  for (const Launch& launch : plan.launches) {
    const Index depth = std::min(launch.problem.k, shape.k - launch.origin.k);
    expected += by_the_model({}, a.view().block(0, launch.origin.k, 1, depth),
                             b.view().block(launch.origin.k, 0, depth, 1))(0, 0);
  }
  Matrix<float> c(1, 1);
  Context({.backend = Backend::exact}).gemm(a, b, c);
  CHECK(c(0, 0) == expected);
}

TEST_CASE("exact and cpu each keep their bound in every format") {
  Random random(4);
  for (int trial = 0; trial < 24; ++trial) {
    const Shape shape{uniform(random, 1, 30), uniform(random, 1, trial % 4 == 0 ? 1000 : 40),
                      uniform(random, 1, 55)};
    const Matrix<float> a = spread(random, shape.m, shape.k, -trial, 0);
    const Matrix<float> b = spread(random, shape.k, shape.n, -trial, 0);
    const Strided<float> a_strided(a, any_layout(random));
    const Strided<float> b_strided(b, any_layout(random));
    for (const Design& design : designs) {
      const ReferenceProduct expected =
          reference_product(quantised_rows(a, design), quantised_rows(b.transposed(), design).transposed());
      const auto check = [&](const Context& context, const auto& given_b, ErrorBound bound) {
        Matrix<float> c(shape.m, shape.n);
        context.gemm(a_strided.view(), given_b, c);
        Index beyond = 0;
        for (std::size_t i = 0; i < c.values().size(); ++i) {
          beyond +=
              std::abs(c.values()[i] - expected.sum.values()[i]) <= bound.at(expected.magnitude.values()[i])
                  ? 0
                  : 1;
        }
        CHECK_MESSAGE(beyond == 0, to_string(shape), ": ", to_string(design), " on ", context.cpu_target());
      };
      check(Context({.backend = Backend::exact, .design = design}), b,
            error_bound(arithmetic_of(design), shape.k));
      for (const std::string& target : cpu_targets()) {
        const Context cpu({.design = design, .cpu_target = target});
        check(cpu, b_strided.view(), summation_bound(shape.k));
        check(cpu, cpu.pack(b_strided.view()), summation_bound(shape.k));
      }
    }
  }
}

TEST_CASE("in bfp16 on the cpu a block with an infinity or an overflowing carry gives NaN") {
  for (const std::string& target : cpu_targets()) {
    const Context context({.design = {.format = Format::bfp16}, .cpu_target = target});
    Matrix<float> a(3, 9);
    Matrix<float> b(9, 1);
    a(0, 8) = std::numeric_limits<float>::infinity();
    a(1, 2) = 0x1.FEp127F;
    a(2, 0) = b(0, 0) = 3;
    Matrix<float> c(3, 1);
    context.gemm(a, b, c);
    CHECK((std::isnan(c(0, 0)) && std::isnan(c(1, 0)) && c(2, 0) == 9));
    Matrix<float> transposed(1, 3);
    context.gemm(b.transposed(), a.transposed(), transposed);
    CHECK(count_differences(transposed.transposed(), c) == 0);
  }
}

TEST_CASE("exact refuses what no NPU runs") {
  CHECK_ERROR(Context({.backend = Backend::exact, .design = {.format = Format::f32}}), "only on the CPU");
  CHECK_ERROR(Context({.backend = Backend::exact, .design = {.columns = 8}}), "cannot use 8 columns");
}

}  // namespace xdna_gemm::test
