// The scalar models. docs/numerics.md states the same rules in words.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "support/fail.hpp"
#include "xdna_gemm/arithmetic.hpp"

namespace xdna_gemm {
namespace {

// An exact value, and the exponent by which the adder aligns it.
struct Term {
  double value = 0;
  int exponent = 0;
};

int exponent_field(float value) { return static_cast<int>(std::bit_cast<std::uint32_t>(value) >> 23 & 0xFF); }
int exponent_of(float value) { return std::max(exponent_field(value), 1) - 127; }

// Spelt out, so that the caller's rounding mode has no say.
double round_ties_to_even(double value) {
  const double below = std::floor(value);
  const double excess = value - below;
  return excess > 0.5 || (excess == 0.5 && std::fmod(below, 2) != 0) ? below + 1 : below;
}

// To the nearest multiple of 2^(exponent - 23): 24 bits, if `exponent` is the value's own.
double round_below(double value, int exponent) {
  return std::ldexp(round_ties_to_even(std::ldexp(value, 23 - exponent)), exponent - 23);
}

float add_aligned(std::span<const Term> terms) {
  int largest = -1000;
  for (const Term& term : terms) {
    if (term.value != 0) largest = std::max(largest, term.exponent);
  }
  double sum = 0;  // exact: it has under 30 bits. Inf and NaN pass through as in IEEE 754.
  for (const Term& term : terms) sum += round_below(term.value, largest);
  if (sum != 0 && std::isfinite(sum)) sum = round_below(sum, std::ilogb(sum));
  if (std::abs(sum) >= 0x1p128) sum *= std::numeric_limits<double>::infinity();
  return std::abs(sum) < 0x1p-126 ? 0 : static_cast<float>(sum);
}

// Elements of one row from `first` on, rounded as packing rounds them and padded with zeros.
std::array<Bf16, group_size> read_group(InputView matrix, Index row, Index first) {
  std::array<Bf16, group_size> group{};
  matrix.visit([&]<class T>(MatrixView<const T> view) {
    for (Index k = first; k < std::min(first + group_size, view.cols); ++k) {
      if constexpr (std::is_same_v<T, Bf16>) {
        group[k - first] = to_bf16(to_float(view(row, k)));
      } else {
        group[k - first] = to_bf16(view(row, k));
      }
    }
  });
  return group;
}

Bfp16Block to_block(const std::array<Bf16, group_size>& group, Rounding rounding) {
  std::array<float, group_size> values{};
  std::ranges::transform(group, values.begin(), to_float);
  return to_bfp16(values, rounding);
}

}  // namespace

float multiply_accumulate(float c, std::span<const Bf16> a, std::span<const Bf16> b) {
  if (a.size() != b.size() || a.size() > group_size) {
    fail(ErrorCode::invalid_argument, "one instruction multiplies up to 8 pairs, not {} values by {}",
         a.size(), b.size());
  }
  std::array<Term, 1 + group_size> terms{Term{c, exponent_of(c)}};
  for (std::size_t k = 0; k < a.size(); ++k) {
    // A product's significand lies in [1, 4), and is not normalised again.
    const float x = to_float(a[k]);
    const float y = to_float(b[k]);
    terms[1 + k] = {double{x} * y, exponent_of(x) + exponent_of(y)};
  }
  return add_aligned(std::span(terms).first(1 + a.size()));
}

Bfp16Block to_bfp16(std::span<const float, group_size> values, Rounding rounding) {
  Bfp16Block block{.exponent = exponent_field(std::ranges::max(values, {}, exponent_field))};
  double scale = std::ldexp(1.0, 133 - block.exponent);
  const auto mantissa = [&](float value) {
    const double scaled = exponent_field(value) == 0 ? 0 : value * scale;
    return rounding == Rounding::floor ? std::floor(scaled) : round_ties_to_even(scaled);
  };
  if (std::ranges::any_of(values, [&](float value) { return mantissa(value) == 128; })) {
    ++block.exponent;
    scale /= 2;
  }
  if (block.exponent >= Bfp16Block::not_finite) return {.exponent = Bfp16Block::not_finite};
  for (Index k = 0; k < group_size; ++k) block.mantissas[k] = static_cast<std::int8_t>(mantissa(values[k]));
  return block;
}

float multiply_accumulate(float c, const Bfp16Block& a, const Bfp16Block& b) {
  if (std::max(a.exponent, b.exponent) == Bfp16Block::not_finite)
    return std::numeric_limits<float>::quiet_NaN();
  int dot = 0;
  for (Index k = 0; k < group_size; ++k) dot += a.mantissas[k] * b.mantissas[k];
  const int exponents = a.exponent + b.exponent;
  return add_aligned(
      std::array{Term{c, exponent_of(c)}, Term{std::ldexp(dot, exponents - 266), exponents - 254}});
}

float model_element(Arithmetic arithmetic, InputView a, InputView b, Index row, Index col, float c) {
  if (a.cols() != b.rows() || row < 0 || row >= a.rows() || col < 0 || col >= b.cols()) {
    fail(ErrorCode::invalid_argument, "A ({}x{}) times B ({}x{}) has no element ({}, {})", a.rows(), a.cols(),
         b.rows(), b.cols(), row, col);
  }
  for (Index first = 0; first < a.cols() && !std::isnan(c); first += group_size) {
    const auto x = read_group(a, row, first);
    const auto y = read_group(b.transposed(), col, first);
    switch (arithmetic) {
      case Arithmetic::npu1_bf16:
        c = multiply_accumulate(c, x, y);
        break;
      case Arithmetic::npu2_bf16:
        for (Index k = 0; k < group_size; ++k) c = multiply_accumulate(c, {&x[k], 1}, {&y[k], 1});
        break;
      case Arithmetic::npu2_bfp16:
        c = multiply_accumulate(c, to_block(x, Rounding::ties_to_even), to_block(y, Rounding::ties_to_even));
        break;
      case Arithmetic::npu2_bfp16_floor:
        c = multiply_accumulate(c, to_block(x, Rounding::floor), to_block(y, Rounding::floor));
        break;
    }
  }
  return c;
}

}  // namespace xdna_gemm
