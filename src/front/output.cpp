#include "src/front/output.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/front/output.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <algorithm>

#include "src/front/epilogue-inl.hpp"
#include "src/pack/convert-inl.hpp"
#include "src/simd/dispatch.hpp"

HWY_BEFORE_NAMESPACE();
namespace xdna_gemm::HWY_NAMESPACE {
namespace {

// y / (1 + exp(exponent))
HWY_INLINE Floats over_one_plus_exp(Floats y, Floats exponent) {
  constexpr float exp_overflow = 88.0F;
  const Floats power = hn::Exp(floats_tag, hn::Clamp(exponent, splat(-30.0F), splat(exp_overflow)));
  return hn::IfThenZeroElse(hn::Gt(exponent, splat(exp_overflow)), hn::Div(y, hn::Add(power, splat(1.0F))));
}

// y/2 (1 + tanh(u)) is y / (1 + exp(-2u)), which has no cancellation for negative y.
constexpr float gelu_linear = -1.5957691216F;  // -2 sqrt(2/pi)
constexpr float gelu_cubic = gelu_linear * 0.044715F;

HWY_INLINE Floats gelu_exponent(Floats y) {
  return hn::Mul(y, hn::MulAdd(hn::Mul(y, y), splat(gelu_cubic), splat(gelu_linear)));
}

// With s = 1 / (1 + exp(e(x))), the slope of x s is s - x s (1 - s) e'(x).
HWY_INLINE Floats gelu_slope(Floats input) {
  constexpr float flat_beyond = 20;  // and no square overflows
  const Floats x = hn::Clamp(input, splat(-flat_beyond), splat(flat_beyond));
  const Floats s = over_one_plus_exp(splat(1.0F), gelu_exponent(x));
  const Floats inner = hn::MulAdd(hn::Mul(x, x), splat(3 * gelu_cubic), splat(gelu_linear));
  const Floats slope = hn::NegMulAdd(hn::Mul(x, inner), hn::Mul(s, hn::Sub(splat(1.0F), s)), s);
  return hn::IfThenElse(hn::IsNaN(input), input, slope);
}

// With s = 1 / (1 + exp(-x)), the slope of x s is s + x s (1 - s).
HWY_INLINE Floats silu_slope(Floats input) {
  constexpr float flat_beyond = 100;  // and no infinity meets a zero
  const Floats x = hn::Clamp(input, splat(-flat_beyond), splat(flat_beyond));
  const Floats s = over_one_plus_exp(splat(1.0F), hn::Neg(x));
  return hn::IfThenElse(hn::IsNaN(input), input, hn::MulAdd(x, hn::Mul(s, hn::Sub(splat(1.0F), s)), s));
}

template <Activation activation>
HWY_INLINE Floats times_slope(Floats y, Floats input) {
  if constexpr (activation == Activation::relu_backward)
    return hn::IfThenZeroElse(hn::Le(input, splat(0.0F)), y);
  return hn::Mul(y, activation == Activation::gelu_backward ? gelu_slope(input) : silu_slope(input));
}

template <Activation activation>
HWY_INLINE Floats activate(Floats y) {
  if constexpr (activation == Activation::gelu) return over_one_plus_exp(y, gelu_exponent(y));
  if constexpr (activation == Activation::silu) return over_one_plus_exp(y, hn::Neg(y));
  if constexpr (activation == Activation::relu)
    return hn::IfThenZeroElse(hn::Lt(y, splat(0.0F)), y);  // NaN stays
  return y;
}

template <Activation activation>
void finish_rows(MatrixView<const float> sums, Index first_row, Index first_col, const Output& output) {
  const OutputCorner out = output.corner(first_row, first_col);
  MatrixView<float> kept;
  if (output.keeps_pre_activation())
    kept = output.epilogue.pre_activation.block(first_row, first_col, sums.rows, sums.cols);

  const auto finish_vector = [=](Index row, Index col, auto access) HWY_ATTR {
    Floats y = apply_linear(access.load(sums.data + row * sums.row_stride + col, 1), out, row, col, access);
    if constexpr (activation >= Activation::gelu_backward) {
      y = times_slope<activation>(y, access.load(&kept(row, col), kept.col_stride));
    } else {
      if (kept.data != nullptr) access.store(y, &kept(row, col), kept.col_stride);
      y = activate<activation>(y);
    }
    access.store(y, out.c + row * out.row_stride + col * out.col_stride, out.col_stride);
  };
  const Index whole = out.col_stride == 1 && kept.col_stride == 1 ? sums.cols / lanes * lanes : 0;
  for (Index row = 0; row < sums.rows; ++row) {
    Index col = 0;
    for (; col < whole; col += lanes) finish_vector(row, col, Contiguous{});
    for (; col < sums.cols; col += lanes)
      finish_vector(row, col, Scattered{std::min(lanes, sums.cols - col)});
  }
}

void finish_f32(MatrixView<const float> sums, Index row, Index col, const Output& output) {
  switch (output.epilogue.activation) {
    case Activation::none:
      return finish_rows<Activation::none>(sums, row, col, output);
    case Activation::gelu:
      return finish_rows<Activation::gelu>(sums, row, col, output);
    case Activation::relu:
      return finish_rows<Activation::relu>(sums, row, col, output);
    case Activation::silu:
      return finish_rows<Activation::silu>(sums, row, col, output);
    case Activation::gelu_backward:
      return finish_rows<Activation::gelu_backward>(sums, row, col, output);
    case Activation::relu_backward:
      return finish_rows<Activation::relu_backward>(sums, row, col, output);
    case Activation::silu_backward:
      return finish_rows<Activation::silu_backward>(sums, row, col, output);
  }
}

void round_row(const float* from, MatrixView<Bf16> to) {
  Index col = 0;
  for (; to.col_stride == 1 && col + 2 * lanes <= to.cols; col += 2 * lanes)
    hn::StoreU(hn::BitCast(halves_tag, Bf16Pairs::along_depth(from + col)), halves_tag, &to(0, col).bits);
  for (; col < to.cols; ++col) to(0, col) = to_bf16(from[col]);
}

// A piece of a row at a time, through f32 values that stay in the L1 cache.
void finish_bf16(MatrixView<const float> sums, Index first_row, Index first_col, const Output& output) {
  constexpr Index piece_cols = 1024;
  HWY_ALIGN float wide[piece_cols];
  for (Index row = 0; row < sums.rows; ++row) {
    for (Index col = 0; col < sums.cols; col += piece_cols) {
      const Index width = std::min(piece_cols, sums.cols - col);
      const Output part = output.block(first_row + row, first_col + col, 1, width);
      const MatrixView<Bf16> narrow = part.c.as<Bf16>();
      for (Index i = 0; part.epilogue.beta != 0 && i < width; ++i) wide[i] = to_float(narrow(0, i));
      finish_f32(sums.block(row, col, 1, width), 0, 0, {row_major(wide, 1, width), part.epilogue});
      round_row(wide, narrow);
    }
  }
}

}  // namespace

void finish(MatrixView<const float> sums, Index row, Index col, const Output& output) {
  if (sums.empty()) return;
  (output.c.type() == ElementType::f32 ? finish_f32 : finish_bf16)(sums, row, col, output);
}

}  // namespace xdna_gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace xdna_gemm {

HWY_EXPORT(finish);

Finish finish_for(CpuTarget target) { return XDNA_GEMM_FOR_TARGET(finish, target); }

}  // namespace xdna_gemm
#endif
