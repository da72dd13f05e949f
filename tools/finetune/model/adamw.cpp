#include "model/adamw.hpp"

#include <cmath>
#include <numeric>
#include <vector>

#include "model/loops.hpp"
#include "model/rows.hpp"

namespace finetune {
namespace {

// Fixed, so that the order of a sum does not follow the thread count.
constexpr Index chunk_size = 1 << 16;

template <class T>
std::span<T> chunk(std::span<T> values, Index index) {
  return values.subspan(index * chunk_size, std::min(chunk_size, std::ssize(values) - index * chunk_size));
}

}  // namespace

bool adamw_update(std::span<float> weights, std::span<const float> gradients, std::span<float> first_moments,
                  std::span<float> second_moments, const AdamWStep& step) {
  const rows::AdamWFactors factors{
      .gradient_scale = static_cast<float>(step.gradient_scale),
      .first_rate = static_cast<float>(1 - step.beta1),
      .second_rate = static_cast<float>(1 - step.beta2),
      .kept_weight = static_cast<float>(1 - step.learning_rate * step.weight_decay),
      .step_size = static_cast<float>(step.learning_rate / (1 - std::pow(step.beta1, step.number))),
      .deviation_scale = static_cast<float>(1 / std::sqrt(1 - std::pow(step.beta2, step.number))),
      .epsilon = static_cast<float>(step.epsilon)};
  return rows::adamw(factors, gradients, weights, first_moments, second_moments);
}

double l2_norm(std::span<const float> values, int threads) {
  std::vector<double> sums(xdna_gemm::ceil_div(std::ssize(values), chunk_size));
  parallel_for(std::ssize(sums), threads, [&](Index i) { sums[i] = rows::sum_of_squares(chunk(values, i)); });
  return std::sqrt(std::accumulate(sums.begin(), sums.end(), 0.0));
}

}  // namespace finetune
