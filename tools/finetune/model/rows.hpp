// The model's arithmetic on one row at a time, vectorised with Highway. Callers spread the rows over threads.
#pragma once

#include <span>
#include <string_view>

#include "common.hpp"

namespace finetune::rows {

using In = std::span<const float>;
using Out = std::span<float>;

// Chooses the instruction set for the whole process, by one of xdna_gemm::cpu_targets(). Until then it is the
// best.
void use_target(std::string_view name);
const char* target();

// Each returns the factor that it applied: 1 / sqrt(epsilon + the variance, or the mean square).
float layer_norm(In x, float epsilon, Out standardised);
float rms_norm(In x, float epsilon, Out standardised);

// `bias` may be empty.
void scale_and_shift(In x, In gain, In bias, Out y);

// Each adds to `dx`. The second's may be `dy` itself, which it then replaces.
void layer_norm_backward(In standardised, In gain, float inverse_deviation, In dy, Out dx);
void rms_norm_backward(In standardised, In gain, float inverse_deviation, In dy, Out dx);

// In each head, turns each pair (x[i], x[i + angles]) by its angle: forwards for a `direction` of 1, and back
// for -1.
void rotate(In cosines, In sines, float direction, Index head_channels, Out heads);

// y = f(the first half of x) times the second half.
enum class Gate { silu, gelu };
void gate(Gate f, In x, Out y);
void gate_backward(Gate f, Out x, In dy);  // replaces x with its gradient

// Replaces x with `scale` times its softmax, and returns log(sum(exp(x))).
double softmax(Out x, float scale = 1);

// Turns the gradient of GELU's output into that of its input.
void gelu_backward(In input, Out gradient);

void multiply(In x, float factor, Out y);
void add(In x, Out sums);
void add_scaled(In x, float factor, Out sums);
void add_product(In x, In y, Out sums);
float dot(In x, In y);
inline float sum_of_squares(In x) { return dot(x, x); }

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

}  // namespace finetune::rows
