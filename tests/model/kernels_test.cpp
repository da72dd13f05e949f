#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "model/adamw.hpp"
#include "model/norm.hpp"
#include "tests/support/matrices.hpp"

namespace finetune::test {

using xdna_gemm::test::gaussian;
using xdna_gemm::test::Random;
using xdna_gemm::test::rounding_bound;

TEST_CASE("LayerNorm's error stays flat up to 16384 columns and with a mean far above the deviation") {
  Random random(1);
  for (const Index cols : {16, 63, 768, 4099, 16384}) {
    for (const float offset : {0.0F, 1000.0F}) {
      Matrix<float> x = gaussian(random, 1, cols);
      for (float& value : x.values()) value += offset;
      std::vector<float> gain(cols, 1);
      std::vector<float> bias(cols, 0);
      Normalised saved;
      Matrix<float> y(1, cols);
      normalise(x, {.gain = gain, .bias = bias}, 1e-5F, saved, y, 1);

      const auto count = static_cast<double>(cols);
      const double mean = std::accumulate(x.values().begin(), x.values().end(), 0.0) / count;
      double variance = 0;
      for (const float value : x.values()) variance += (value - mean) * (value - mean) / count;
      double worst = 0;
      for (Index j = 0; j < cols; ++j) {
        const double expected = (x(0, j) - mean) / std::sqrt(variance + 1e-5F);
        worst = std::max(worst, std::abs(y(0, j) - expected) / (1 + std::abs(expected)));
      }
      // One bound for every width. Two roundings centre a value and one scales it; the deviation takes three
      // of its own, and half of the variance's error, which is under four when its terms are summed pairwise.
      CHECK_MESSAGE(worst <= rounding_bound(8), cols, " columns around ", offset);
    }
  }
}

TEST_CASE("AdamW follows its formula") {
  Random random(2);
  constexpr Index count = 7001;  // with a ragged end
  Matrix<float> weights = gaussian(random, 1, count);
  std::vector<float> first(count);
  std::vector<float> second(count);
  std::vector<double> expected(weights.values().begin(), weights.values().end());
  std::vector<double> m(count);
  std::vector<double> v(count);
  for (Index number = 1; number <= 3; ++number) {
    const Matrix<float> gradients = gaussian(random, 1, count);
    const AdamWStep step{
        .number = number, .learning_rate = 0.1, .epsilon = 1e-3, .weight_decay = 0.2, .gradient_scale = 0.5};
    CHECK(adamw_update(weights.values(), gradients.values(), first, second, step));
    Index wrong = 0;
    for (Index i = 0; i < count; ++i) {
      const double g = 0.5 * gradients(0, i);
      m[i] = 0.9 * m[i] + 0.1 * g;
      v[i] = 0.999 * v[i] + 0.001 * g * g;
      const double update =
          m[i] / (1 - std::pow(0.9, number)) / (std::sqrt(v[i] / (1 - std::pow(0.999, number))) + 1e-3);
      expected[i] -= 0.1 * (update + 0.2 * expected[i]);
      wrong +=
          std::abs(weights(0, i) - expected[i]) <= rounding_bound(16 * number) * (1 + std::abs(expected[i]))
              ? 0
              : 1;
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("AdamW reports a gradient that ruins a weight or a moment") {
  for (const float gradient : {std::nanf(""), 1e30F}) {
    std::vector<float> weights(21, 1);
    std::vector<float> gradients(21, 1);
    std::vector<float> first(21);
    std::vector<float> second(21);
    gradients.back() = gradient;
    CHECK_FALSE(adamw_update(weights, gradients, first, second, {}));
  }
}

TEST_CASE("the L2 norm covers every element") { CHECK(l2_norm(std::vector<float>(301 * 301, -2), 3) == 602); }

}  // namespace finetune::test
