#include "src/verify/factors.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "src/front/operands.hpp"
#include "src/verify/parallel.hpp"
#include "support/fail.hpp"
#include "xdna_gemm/arithmetic.hpp"
#include "xdna_gemm/context.hpp"
#include "xdna_gemm/limits.hpp"
#include "xdna_gemm/pack.hpp"

namespace xdna_gemm::verify {
namespace {

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

// The values of to_bfp16(), at a fraction of its cost.
void share_exponent(std::span<Bf16> block, Rounding rounding) {
  const auto mantissa = [rounding](float value, double scale) {
    constexpr double no_fraction = 0x1.8p52;
    const double nearest = value * scale + no_fraction - no_fraction;
    return nearest - static_cast<double>(rounding == Rounding::floor && nearest > value * scale);
  };
  int exponent = 0;
  float greatest = 0;
  for (const Bf16 value : block) {
    exponent = std::max(exponent, value.bits >> 7 & 0xFF);
    greatest = std::max(greatest, to_float(value));
  }
  if (mantissa(greatest, power_of_two(133 - exponent)) == 128) ++exponent;
  const double scale = power_of_two(133 - exponent);
  const double unit = exponent < Bfp16Block::not_finite ? power_of_two(exponent - 133)
                                                        : std::numeric_limits<double>::quiet_NaN();
  for (Bf16& value : block) value = to_bf16(static_cast<float>(mantissa(to_float(value), scale) * unit));
}

}  // namespace

Matrix<Bf16> converted(InputView lines, Conversion conversion, int threads) {
  constexpr Index strip_lines = 64;
  Matrix<Bf16> result(lines.rows(), lines.cols());
  parallel_for(lines.empty() ? 0 : ceil_div(lines.rows(), strip_lines), threads, [&](Index strip) {
    const Range rows = Range{0, lines.rows()}.from(strip * strip_lines, strip_lines);
    const InputView source = lines.block(rows.begin, 0, rows.size(), lines.cols());
    const MatrixView<Bf16> target = result.block(rows.begin, 0, rows.size(), lines.cols());
    if (conversion.truncates) {
      Matrix<float> cut = widened(source);
      for (float& value : cut.values())
        value = std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & 0xFFFF0000U);
      pack_padded(cut, target);
    } else {
      pack_padded(source, target);
    }
    for (Index row = 0; conversion.format == Format::bfp16 && row < target.rows; ++row) {
      for (Index k = 0; k < target.cols; k += group_size)
        share_exponent(std::span(&target(row, k), std::min(group_size, target.cols - k)),
                       conversion.rounding);
    }
  });
  return result;
}

Factors Factors::magnitudes() const {
  Factors result = *this;
  for (Matrix<Bf16>* matrix : {&result.a, &result.b_columns}) {
    for (Bf16& value : matrix->values()) value.bits &= 0x7FFFU;
  }
  return result;
}

Matrix<float> widened(InputView matrix) {
  Matrix<float> result(matrix.rows(), matrix.cols());
  matrix.visit([to = result.view()]<class T>(MatrixView<const T> from) {
    for (Index row = 0; row < from.rows; ++row) {
      for (Index col = 0; col < from.cols; ++col) {
        if constexpr (std::is_same_v<T, Bf16>) {
          to(row, col) = to_float(from(row, col));
        } else {
          to(row, col) = from(row, col);
        }
      }
    }
  });
  return result;
}

Shape shape_of_product(InputView a, InputView b) {
  check_input("A", a);
  check_input("B", b);
  if (a.cols() != b.rows()) {
    fail(ErrorCode::invalid_argument, "cannot multiply A ({}x{}) by B ({}x{}): B needs {} rows", a.rows(),
         a.cols(), b.rows(), b.cols(), a.cols());
  }
  return {a.rows(), a.cols(), b.cols()};
}

Matrix<float> model_product(InputView a, InputView b, const Design& design, int threads) {
  // A tile changes no bit, so any other will do for one that the library cannot run.
  const Shape multiple = core_kernel(design).tile_multiple;
  const bool runs =
      design.tile.m % multiple.m == 0 && design.tile.n % multiple.n == 0 && !tile_violation(design);
  const Design stand_in{.device = design.device, .format = design.format, .rounding = design.rounding};
  Matrix<float> c(a.rows(), b.cols());
  Context({.backend = Backend::exact, .design = runs ? design : stand_in, .threads = threads}).gemm(a, b, c);
  return c;
}

}  // namespace xdna_gemm::verify
