#include <doctest/doctest.h>

#include <cmath>
#include <numbers>

#include "tests/support/errors.hpp"
#include "xdna_gemm/context.hpp"

namespace xdna_gemm::test {
namespace {

double tanh_gelu(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

double plain_silu(double x) { return x / (1 + std::exp(-x)); }

TEST_CASE("ReLU and SiLU and each backward follow their formulas on every target") {
  constexpr Index count = 101;
  Matrix<float> x(1, count);
  for (Index i = 0; i < count; ++i) x(0, i) = static_cast<float>(i - 50) / 4;  // exact in bf16
  x(0, 0) = -0x1p100F;
  x(0, count - 1) = 0x1p100F;
  const float one = 1;
  const MatrixView<const float> ones{&one, 1, count, 0, 0};
  for (const std::string& target : cpu_targets()) {
    const Context context({.cpu_target = target});
    Matrix<float> relu(1, count);
    Matrix<float> silu(1, count);
    Matrix<float> slope(1, count);
    context.gemm(row_major(&one, 1, 1), x, relu, {.activation = Activation::relu});
    context.gemm(row_major(&one, 1, 1), x, silu, {.activation = Activation::silu});
    context.gemm(row_major(&one, 1, 1), ones, slope,
                 {.activation = Activation::gelu_backward, .pre_activation = x});
    Matrix<float> relu_slope(1, count);
    Matrix<float> silu_slope(1, count);
    context.gemm(row_major(&one, 1, 1), ones, relu_slope,
                 {.activation = Activation::relu_backward, .pre_activation = x});
    context.gemm(row_major(&one, 1, 1), ones, silu_slope,
                 {.activation = Activation::silu_backward, .pre_activation = x});
    for (Index i = 0; i < count; ++i) {
      const double y = x(0, i);
      const double step = 1e-6 * std::max(1.0, std::abs(y));
      CHECK(relu(0, i) == std::max(y, 0.0));
      // An exponential, a sum and a quotient: a few roundings of 2^-24 each.
      CHECK(std::abs(silu(0, i) - plain_silu(y)) <= 0x1p-21 * std::abs(silu(0, i)));
      // 1 - s is off by up to 2^-23, and its factor x e'(x) is under 40 until s rounds to 1.
      CHECK(std::abs(slope(0, i) - (tanh_gelu(y + step) - tanh_gelu(y - step)) / (2 * step)) <= 40 * 0x1p-23);
      CHECK(relu_slope(0, i) == (y > 0 ? 1 : 0));
      // Likewise, with a factor x of at most 12.5.
      CHECK(std::abs(silu_slope(0, i) - (plain_silu(y + step) - plain_silu(y - step)) / (2 * step)) <=
            14 * 0x1p-23);
    }
  }
  Matrix<float> c(1, count);
  CHECK_ERROR(Context().gemm(row_major(&one, 1, 1), x, c, {.activation = Activation::gelu_backward}),
              "pre_activation is 0x0");
  CHECK_ERROR(Context().gemm(row_major(&one, 1, 1), x, c, {.activation = Activation{9}}),
              "the activation is 9");
}

}  // namespace
}  // namespace xdna_gemm::test
