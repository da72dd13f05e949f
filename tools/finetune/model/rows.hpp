// The model's arithmetic on one row at a time, vectorised with Highway. Callers spread the rows over threads.
#pragma once

#include <span>
#include <string_view>

#include "common.hpp"

namespace gpt2::rows {

using In = std::span<const float>;
using Out = std::span<float>;

// Chooses the instruction set for the whole process, by one of xdna_gemm::cpu_targets(). Until then it is the
// best.
void use_target(std::string_view name);
const char* target();

// Returns 1 / sqrt(variance + epsilon).
float layer_norm(In x, In gain, In bias, float epsilon, Out standardised, Out y);

// Adds to `dx`.
void layer_norm_backward(In standardised, In gain, float inverse_deviation, In dy, Out dx);

// Replaces x with `scale` times its softmax, and returns log(sum(exp(x))).
double softmax(Out x, float scale = 1);

// Turns the gradient of the probabilities into that of the scores.
void softmax_backward(In probabilities, Out gradient);

// Turns the gradient of GELU's output into that of its input.
void gelu_backward(In input, Out gradient);

void add(In x, Out sums);
void add_product(In x, In y, Out sums);
float sum_of_squares(In x);

struct AdamWFactors {
  float gradient_scale;
  float first_rate;       // 1 - beta1
  float second_rate;      // 1 - beta2
  float kept_weight;      // 1 - learning rate x weight decay
  float step_size;        // the learning rate over the first moment's bias correction
  float deviation_scale;  // 1 / sqrt(the second moment's bias correction)
  float epsilon;
};

// Returns whether every result is finite.
bool adamw(const AdamWFactors& factors, In gradients, Out weights, Out first_moments, Out second_moments);

}  // namespace gpt2::rows
