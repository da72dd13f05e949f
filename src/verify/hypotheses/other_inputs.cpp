// The sums are right, but of other inputs: converted in another way, or read in another layout.
#include <fmt/format.h>

#include <algorithm>

#include "src/verify/inquiry.hpp"

namespace xdna_gemm::verify {
namespace {

// B is padded to `rows` x `cols` and stored in one order, and then read in the other.
struct Misreading {
  Index rows = 0;
  Index cols = 0;
  bool read_by_rows = false;

  Position source(Index k, Index col) const {
    const auto [line, along] = read_by_rows ? std::div(k * cols + col, rows) : std::div(col * rows + k, cols);
    return read_by_rows ? Position{along, line} : Position{line, along};
  }
};

struct OtherInputs {
  Conversion a;
  Conversion b;
  std::optional<Misreading> misreading = {};
};

Matrix<Bf16> misread_columns(InputView b, Range cols, const Misreading& misreading) {
  Matrix<Bf16> columns(cols.size(), b.rows());
  b.visit([&]<class T>(MatrixView<const T> from) {
    for (Index col = cols.begin; col < cols.end; ++col) {
      for (Index k = 0; k < from.rows; ++k) {
        const Position source = misreading.source(k, col);
        if (source.row >= from.rows || source.col >= from.cols) continue;
        if constexpr (std::is_same_v<T, Bf16>) {
          columns(col - cols.begin, k) = from(source.row, source.col);
        } else {
          columns(col - cols.begin, k) = to_bf16(from(source.row, source.col));
        }
      }
    }
  });
  return columns;
}

Matrix<float> product_of(const Inquiry& inquiry, const OtherInputs& inputs, Range rows, Range cols) {
  const Index depth = inquiry.a.cols();
  const Matrix<Bf16> a =
      converted(inquiry.a.block(rows.begin, 0, rows.size(), depth), inputs.a, inquiry.threads);
  const Matrix<Bf16> b =
      inputs.misreading
          ? converted(misread_columns(inquiry.b, cols, *inputs.misreading), inputs.b, inquiry.threads)
          : converted(inquiry.b.block(0, cols.begin, depth, cols.size()).transposed(), inputs.b,
                      inquiry.threads);
  Matrix<float> c(rows.size(), cols.size());
  (rows.size() > 1 ? Context({.threads = inquiry.threads}) : inquiry.cpu).gemm(a, b.transposed(), c);
  return c;
}

void test_inputs(Inquiry& inquiry, const Explanation& hypothesis, const OtherInputs& inputs) {
  const auto fits = [&](Index row, Index col, float sum) {
    return inquiry.band.fits_other(inquiry.band.at(row, col), inquiry.seen(row, col), sum);
  };
  // A whole product is made only if one element of some tile bears the hypothesis out.
  constexpr Index most_probes = 64;
  std::vector<Position> probes;
  for (const Suspect& tile : inquiry.open) {
    if (tile.evidence() > 0) probes.push_back(tile.worst);
  }
  const Index stride = std::ssize(probes) / most_probes | 1;  // odd, to meet every core
  bool promising = false;
  for (Index i = 0; i < std::ssize(probes) && !promising; i += stride) {
    const auto [row, col] = probes[i];
    promising = fits(row, col, product_of(inquiry, inputs, {row, row + 1}, {col, col + 1})(0, 0));
  }
  if (!promising) return;

  Range rows;
  Range cols;
  for (const Suspect& tile : inquiry.open) {
    rows = rows.hull(tile.rows);
    cols = cols.hull(tile.cols);
  }
  const Matrix<float> sums = product_of(inquiry, inputs, rows, cols);
  inquiry.test(hypothesis, [&](const Suspect& tile) {
    return tile.all(
        [&](Index row, Index col) { return fits(row, col, sums(row - rows.begin, col - cols.begin)); });
  });
}

}  // namespace

void test_other_inputs(Inquiry& inquiry) {
  const Design& design = inquiry.design;
  const Conversion meant{design.format, design.rounding};
  const auto test_conversion = [&](Cause cause, Conversion other, std::string_view how) {
    test_inputs(inquiry, {cause, fmt::format("A and B were {}", how)}, {other, other});
    test_inputs(inquiry, {cause, fmt::format("A was {}", how)}, {other, meant});
    test_inputs(inquiry, {cause, fmt::format("B was {}", how)}, {meant, other});
  };
  test_conversion(Cause::rounding, {design.format, design.rounding, true}, "truncated to bf16, not rounded");
  const bool in_blocks = design.format == Format::bfp16;
  if (in_blocks) test_conversion(Cause::format, {}, "left in bf16, not converted to bfp16");
  for (const Rounding rounding : {Rounding::ties_to_even, Rounding::floor}) {
    if (in_blocks && rounding == design.rounding) continue;
    test_conversion(in_blocks ? Cause::rounding : Cause::format, {Format::bfp16, rounding},
                    fmt::format("converted to bfp16 with the rounding {}", to_string(rounding)));
  }

  const auto [m, k, n] = inquiry.shape();
  const Shape block = design.block();
  for (const bool by_rows : {true, false}) {
    const Explanation hypothesis{Cause::b_layout, by_rows
                                                      ? "B was stored column-major, and read as row-major"
                                                      : "B was stored row-major, and read as column-major"};
    const Misreading padded{round_up(k, block.k), round_up(n, block.n), by_rows};
    test_inputs(inquiry, k == n ? Explanation{Cause::b_layout, "B was read as its transpose"} : hypothesis,
                {meant, meant, Misreading{k, n, by_rows}});
    if (padded.rows != k || padded.cols != n) test_inputs(inquiry, hypothesis, {meant, meant, padded});
  }
}

}  // namespace xdna_gemm::verify
