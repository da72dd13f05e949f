// AdamW as PyTorch defines it, with the decay on every parameter.
#pragma once

#include <span>

#include "common.hpp"

namespace finetune {

struct AdamWStep {
  Index number = 1;  // counted from 1
  double learning_rate = 1e-4;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0.01;
  double gradient_scale = 1;  // below 1 to clip
};

// All four have one length. Returns false if a weight or a moment is no longer finite: they are then
// worthless.
[[nodiscard]] bool adamw_update(std::span<float> weights, std::span<const float> gradients,
                                std::span<float> first_moments, std::span<float> second_moments,
                                const AdamWStep& step);

double l2_norm(std::span<const float> values, int threads);

}  // namespace finetune
