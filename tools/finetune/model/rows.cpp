#include "model/rows.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "model/rows.cpp"
#include <hwy/foreach_target.h>

#include <cmath>

#include "model/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace finetune::rows::HWY_NAMESPACE {

using namespace finetune::HWY_NAMESPACE;

// Pairwise, so that the error grows only with the logarithm of the length.
template <class Term>
Floats lane_sums(Index begin, Index end, const Term& term) {
  constexpr Index leaf = 16 * lanes;
  if (end - begin > leaf) {
    const Index middle = begin + (end - begin + leaf) / (2 * leaf) * leaf;
    return hn::Add(lane_sums(begin, middle, term), lane_sums(middle, end, term));
  }
  Floats total = hn::Zero(tag);
  for_each(begin, end, [&](auto i) HWY_ATTR { total = hn::Add(total, i.or_else(term(i), hn::Zero(tag))); });
  return total;
}

template <class Term>
HWY_INLINE float sum(Index count, const Term& term) {
  return hn::ReduceSum(tag, lane_sums(0, count, term));
}

template <class Term>
HWY_INLINE Floats mean(Index count, const Term& term) {
  return splat(sum(count, term) / static_cast<float>(count));
}

float layer_norm(In x, float epsilon, Out standardised) {
  // The mean is held as a rough value and a remainder, since one f32 cannot place it finely enough when it
  // dwarfs the deviation.
  const Floats rough = mean(x.size(), [&](auto i) HWY_ATTR { return i[x]; });
  const Floats remainder = mean(x.size(), [&](auto i) HWY_ATTR { return hn::Sub(i[x], rough); });
  const auto centred = [&](auto i) HWY_ATTR { return hn::Sub(hn::Sub(i[x], rough), remainder); };
  const Floats variance = mean(x.size(), [&](auto i) HWY_ATTR { return hn::Mul(centred(i), centred(i)); });
  const float inverse_deviation = 1 / std::sqrt(hn::GetLane(variance) + epsilon);
  for_each(0, x.size(),
           [&](auto i) HWY_ATTR { i.store(standardised, hn::Mul(centred(i), splat(inverse_deviation))); });
  return inverse_deviation;
}

float rms_norm(In x, float epsilon, Out standardised) {
  const Floats mean_square = mean(x.size(), [&](auto i) HWY_ATTR { return hn::Mul(i[x], i[x]); });
  const float inverse_deviation = 1 / std::sqrt(hn::GetLane(mean_square) + epsilon);
  for_each(0, x.size(),
           [&](auto i) HWY_ATTR { i.store(standardised, hn::Mul(i[x], splat(inverse_deviation))); });
  return inverse_deviation;
}

void scale_and_shift(In x, In gain, In bias, Out y) {
  for_each(0, x.size(), [&](auto i) HWY_ATTR {
    i.store(y, bias.empty() ? hn::Mul(i[x], i[gain]) : hn::MulAdd(i[x], i[gain], i[bias]));
  });
}

void rms_norm_backward(In standardised, In gain, float inverse_deviation, In dy, Out dx) {
  const auto d_standard = [&](auto i) HWY_ATTR { return hn::Mul(i[dy], i[gain]); };
  const Floats stretch =
      mean(dy.size(), [&](auto i) HWY_ATTR { return hn::Mul(d_standard(i), i[standardised]); });
  const bool replaces = dx.data() == dy.data();
  for_each(0, dy.size(), [&](auto i) HWY_ATTR {
    const Floats projected = hn::NegMulAdd(i[standardised], stretch, d_standard(i));
    i.store(dx, hn::MulAdd(projected, splat(inverse_deviation), replaces ? hn::Zero(tag) : i[dx]));
  });
}

void layer_norm_backward(In standardised, In gain, float inverse_deviation, In dy, Out dx) {
  const auto d_standard = [&](auto i) HWY_ATTR { return hn::Mul(i[dy], i[gain]); };
  const Floats shift = mean(dy.size(), d_standard);
  const Floats stretch =
      mean(dy.size(), [&](auto i) HWY_ATTR { return hn::Mul(d_standard(i), i[standardised]); });
  for_each(0, dy.size(), [&](auto i) HWY_ATTR {
    const Floats projected = hn::NegMulAdd(i[standardised], stretch, hn::Sub(d_standard(i), shift));
    i.store(dx, hn::MulAdd(projected, splat(inverse_deviation), i[dx]));
  });
}

double softmax(Out x, float scale) {
  Floats peak = splat(x[0]);
  for_each(0, x.size(), [&](auto i) HWY_ATTR { peak = hn::Max(peak, i.or_else(i[x], peak)); });
  peak = hn::MaxOfLanes(tag, peak);
  const float total = sum(x.size(), [&](auto i) HWY_ATTR {
    const Floats power = exp_of_negative(hn::Sub(i[x], peak));
    i.store(x, power);
    return power;
  });
  const Floats factor = splat(scale / total);
  for_each(0, x.size(), [&](auto i) HWY_ATTR { i.store(x, hn::Mul(i[x], factor)); });
  return hn::GetLane(peak) + std::log(double{total});
}

void rotate(In cosines, In sines, float direction, Index head_channels, Out heads) {
  for (Index col = 0; col < std::ssize(heads); col += head_channels) {
    const Out lower = heads.subspan(col);
    const Out upper = lower.subspan(cosines.size());
    for_each(0, cosines.size(), [&](auto i) HWY_ATTR {
      const Floats cosine = i[cosines];
      const Floats sine = hn::Mul(i[sines], splat(direction));
      const Floats first = i[lower];
      const Floats second = i[upper];
      i.store(lower, hn::NegMulAdd(second, sine, hn::Mul(first, cosine)));
      i.store(upper, hn::MulAdd(first, sine, hn::Mul(second, cosine)));
    });
  }
}

// The logistic function s(z) and its slope s (1 - s), with no overflow and no cancellation.
struct Logistic {
  HWY_INLINE explicit Logistic(Floats z) {
    const Floats odds = exp_of_negative(hn::Neg(hn::Abs(z)));
    const Floats larger = hn::Div(splat(1), hn::Add(odds, splat(1)));  // of s and 1 - s
    const Floats smaller = hn::Mul(odds, larger);
    value = hn::IfNegativeThenElse(z, smaller, larger);
    slope = hn::Mul(larger, smaller);
  }

  Floats value;
  Floats slope;
};

// x s(x), and its slope.
struct Silu {
  HWY_INLINE explicit Silu(Floats x) {
    const Logistic s(x);
    value = hn::Mul(x, s.value);
    slope = hn::MulAdd(x, s.slope, s.value);
  }

  Floats value;
  Floats slope;
};

// x s(z), with z = 2 sqrt(2/pi) (x + 0.044715 x^3). So its slope is s + x s (1 - s) z'.
struct Gelu {
  HWY_INLINE explicit Gelu(Floats input) {
    constexpr float linear = 1.5957691216F;
    constexpr float cubic = linear * 0.044715F;
    const Floats x = hn::Clamp(input, splat(-16), splat(16));  // s is 0 or 1 well before
    const Floats square = hn::Mul(x, x);
    const Logistic s(hn::Mul(x, hn::MulAdd(square, splat(cubic), splat(linear))));
    const Floats z_slope = hn::MulAdd(square, splat(3 * cubic), splat(linear));
    value = hn::Mul(input, s.value);
    slope = hn::MulAdd(hn::Mul(x, z_slope), s.slope, s.value);
  }

  Floats value;
  Floats slope;
};

template <class Function>
void gate_by(In x, Out y) {
  const In up = x.last(y.size());
  for_each(0, y.size(), [&](auto i) HWY_ATTR { i.store(y, hn::Mul(Function(i[x]).value, i[up])); });
}

template <class Function>
void gate_backward_by(Out x, In dy) {
  const Out up = x.last(dy.size());
  for_each(0, dy.size(), [&](auto i) HWY_ATTR {
    const Function f(i[x]);
    const Floats d_product = i[dy];
    const Floats d_gate = hn::Mul(hn::Mul(d_product, i[up]), f.slope);
    i.store(up, hn::Mul(d_product, f.value));
    i.store(x, d_gate);
  });
}

void gate(Gate f, In x, Out y) { (f == Gate::silu ? gate_by<Silu> : gate_by<Gelu>)(x, y); }

void gate_backward(Gate f, Out x, In dy) {
  (f == Gate::silu ? gate_backward_by<Silu> : gate_backward_by<Gelu>)(x, dy);
}

void gelu_backward(In input, Out gradient) {
  for_each(0, input.size(),
           [&](auto i) HWY_ATTR { i.store(gradient, hn::Mul(i[gradient], Gelu(i[input]).slope)); });
}

void multiply(In x, float factor, Out y) {
  for_each(0, x.size(), [&](auto i) HWY_ATTR { i.store(y, hn::Mul(i[x], splat(factor))); });
}

void add_scaled(In x, float factor, Out sums) {
  for_each(0, x.size(), [&](auto i) HWY_ATTR { i.store(sums, hn::MulAdd(i[x], splat(factor), i[sums])); });
}

void add(In x, Out sums) {
  for_each(0, x.size(), [&](auto i) HWY_ATTR { i.store(sums, hn::Add(i[sums], i[x])); });
}

void add_product(In x, In y, Out sums) {
  for_each(0, x.size(), [&](auto i) HWY_ATTR { i.store(sums, hn::MulAdd(i[x], i[y], i[sums])); });
}

float dot(In x, In y) {
  return sum(x.size(), [&](auto i) HWY_ATTR { return hn::Mul(i[x], i[y]); });
}

bool adamw(const AdamWFactors& factors, In gradients, Out weights, Out first_moments, Out second_moments) {
  const AdamWFactors f = factors;  // a copy, which the stores cannot be taken to change
  Floats poison = hn::Zero(tag);   // zero times a finite value is zero, and times any other is NaN
  for_each(0, weights.size(), [&](auto i) HWY_ATTR {
    const Floats gradient = hn::Mul(i[gradients], splat(f.gradient_scale));
    const Floats first =
        hn::MulAdd(hn::Sub(gradient, i[first_moments]), splat(f.first_rate), i[first_moments]);
    const Floats second = hn::MulAdd(hn::MulSub(gradient, gradient, i[second_moments]), splat(f.second_rate),
                                     i[second_moments]);
    const Floats deviation = hn::MulAdd(hn::Sqrt(second), splat(f.deviation_scale), splat(f.epsilon));
    const Floats weight = hn::NegMulAdd(splat(f.step_size), hn::Div(first, deviation),
                                        hn::Mul(i[weights], splat(f.kept_weight)));
    i.store(first_moments, first);
    i.store(second_moments, second);
    i.store(weights, weight);
    poison = hn::MulAdd(hn::Add(weight, second), hn::Zero(tag), poison);
  });
  return hn::AllFalse(tag, hn::IsNaN(poison));
}

const char* target() { return hwy::TargetName(HWY_TARGET); }

}  // namespace finetune::rows::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace finetune::rows {

HWY_EXPORT(layer_norm);
HWY_EXPORT(layer_norm_backward);
HWY_EXPORT(rms_norm);
HWY_EXPORT(rms_norm_backward);
HWY_EXPORT(scale_and_shift);
HWY_EXPORT(rotate);
HWY_EXPORT(gate);
HWY_EXPORT(gate_backward);
HWY_EXPORT(add_scaled);
HWY_EXPORT(softmax);
HWY_EXPORT(gelu_backward);
HWY_EXPORT(multiply);
HWY_EXPORT(add);
HWY_EXPORT(add_product);
HWY_EXPORT(dot);
HWY_EXPORT(adamw);
HWY_EXPORT(target);

void use_target(std::string_view name) {
  for (std::int64_t bits = HWY_TARGETS; bits != 0; bits &= bits - 1) {
    const std::int64_t bit = bits & -bits;
    if (name == hwy::TargetName(bit)) hwy::GetChosenTarget().Update(bit);
  }
}

const char* target() { return HWY_DYNAMIC_DISPATCH(target)(); }

float layer_norm(In x, float epsilon, Out standardised) {
  return HWY_DYNAMIC_DISPATCH(layer_norm)(x, epsilon, standardised);
}
float rms_norm(In x, float epsilon, Out standardised) {
  return HWY_DYNAMIC_DISPATCH(rms_norm)(x, epsilon, standardised);
}
void scale_and_shift(In x, In gain, In bias, Out y) {
  HWY_DYNAMIC_DISPATCH(scale_and_shift)(x, gain, bias, y);
}
void rms_norm_backward(In standardised, In gain, float inverse_deviation, In dy, Out dx) {
  HWY_DYNAMIC_DISPATCH(rms_norm_backward)(standardised, gain, inverse_deviation, dy, dx);
}
void rotate(In cosines, In sines, float direction, Index head_channels, Out heads) {
  HWY_DYNAMIC_DISPATCH(rotate)(cosines, sines, direction, head_channels, heads);
}
void gate(Gate f, In x, Out y) { HWY_DYNAMIC_DISPATCH(gate)(f, x, y); }
void gate_backward(Gate f, Out x, In dy) { HWY_DYNAMIC_DISPATCH(gate_backward)(f, x, dy); }
void add_scaled(In x, float factor, Out sums) { HWY_DYNAMIC_DISPATCH(add_scaled)(x, factor, sums); }
void layer_norm_backward(In standardised, In gain, float inverse_deviation, In dy, Out dx) {
  HWY_DYNAMIC_DISPATCH(layer_norm_backward)(standardised, gain, inverse_deviation, dy, dx);
}
double softmax(Out x, float scale) { return HWY_DYNAMIC_DISPATCH(softmax)(x, scale); }
void gelu_backward(In input, Out gradient) { HWY_DYNAMIC_DISPATCH(gelu_backward)(input, gradient); }
void multiply(In x, float factor, Out y) { HWY_DYNAMIC_DISPATCH(multiply)(x, factor, y); }
void add(In x, Out sums) { HWY_DYNAMIC_DISPATCH(add)(x, sums); }
void add_product(In x, In y, Out sums) { HWY_DYNAMIC_DISPATCH(add_product)(x, y, sums); }
float dot(In x, In y) { return HWY_DYNAMIC_DISPATCH(dot)(x, y); }
bool adamw(const AdamWFactors& factors, In gradients, Out weights, Out first_moments, Out second_moments) {
  return HWY_DYNAMIC_DISPATCH(adamw)(factors, gradients, weights, first_moments, second_moments);
}

}  // namespace finetune::rows
#endif
