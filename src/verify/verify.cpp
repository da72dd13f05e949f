// From a result to a verdict: the model's bits, then the band, then the hypotheses.
#include "xdna_gemm/verify.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "src/front/operands.hpp"
#include "src/verify/inquiry.hpp"
#include "support/fail.hpp"

namespace xdna_gemm {
namespace {

using namespace verify;

// Most tiles decide, so that a few wrong ones do not condemn the rest.
bool looks_rounded(ConstView c, Shape tile) {
  Index lead = 0;
  for (Index row = 0; row < c.rows; row += tile.m) {
    for (Index col = 0; col < c.cols; col += tile.n) {
      const Suspect each{.rows = Range{0, c.rows}.from(row, tile.m),
                         .cols = Range{0, c.cols}.from(col, tile.n),
                         .worst = {row, col}};
      lead += each.all([&](Index i, Index j) { return is_bf16(c(i, j)) || std::isnan(c(i, j)); }) ? 1 : -1;
    }
  }
  return lead > 0;
}

bool needs_rounding(const Inquiry& inquiry) {
  return !Suspect{{0, inquiry.c.rows}, {0, inquiry.c.cols}}.all([&](Index row, Index col) {
    const float value = inquiry.c(row, col);
    return !is_bf16(value) ||
           inquiry.band.standing(inquiry.band.at(row, col), {value, value}) == Standing::right;
  });
}

// Hypotheses with nothing to adjust go before those that search.
std::vector<Explanation> diagnose_tiles(Inquiry& inquiry) {
  for (const auto test : {test_transpositions, test_other_inputs, test_bf16_sums, test_other_tiles,
                          test_missing_k, test_shifts, test_blank_tiles, test_fill_patterns}) {
    if (!inquiry.open.empty()) test(inquiry);
  }
  inquiry.test({Cause::unknown, "no hypothesis fits"}, [](const Suspect& tile) { return tile.certain; }, 0);
  std::ranges::stable_sort(inquiry.explanations, std::greater(), [](const Explanation& explanation) {
    return std::transform_reduce(explanation.tiles.begin(), explanation.tiles.end(), Index{0}, std::plus(),
                                 std::mem_fn(&WrongTile::wrong_elements));
  });
  return std::move(inquiry.explanations);
}

}  // namespace

Verdict check_product(InputView a, InputView b, InputView c, const Design& design, int threads) {
  check_reference_design(design);
  check_input("C", c);
  Verdict verdict{.problem = shape_of_product(a, b), .design = design};
  if (c.rows() != a.rows() || c.cols() != b.cols()) {
    fail(ErrorCode::invalid_argument, "C is {}x{}, but A times B is {}x{}", c.rows(), c.cols(), a.rows(),
         b.cols());
  }
  const DefaultFloatEnvironment environment;
  threads = resolve_threads(threads);
  const Matrix<float> seen = widened(c);
  const Matrix<float> model = model_product(a, b, design, threads);
  const auto rounded = [](float sum) { return to_float(to_bf16(sum)); };
  const bool same = std::ranges::equal(seen.values(), model.values(), alike);
  verdict.rounded_to_bf16 = !same && std::ranges::equal(seen.values(), model.values(), alike, {}, rounded);
  verdict.model_bits = same || verdict.rounded_to_bf16;
  if (verdict.model_bits) return verdict;

  const Conversion conversion{design.format, design.rounding};
  const Factors factors{converted(a, conversion, threads), converted(b.transposed(), conversion, threads)};
  const bool may_be_rounded = looks_rounded(seen, design.tile);
  const Band band(factors, model, may_be_rounded, threads);
  Inquiry inquiry{a, b, seen, design, factors, band, threads};
  inquiry.find_suspects();
  verdict.explanations = diagnose_tiles(inquiry);
  verdict.rounded_to_bf16 = verdict.passed() && may_be_rounded && needs_rounding(inquiry);
  verdict.band_in_steps = band.width_in_steps();
  return verdict;
}

std::optional<Cause> Verdict::cause() const {
  return passed() ? std::nullopt : std::optional(explanations.front().cause);
}

std::vector<WrongTile> Verdict::tiles() const {
  std::vector<WrongTile> all;
  for (const Explanation& explanation : explanations)
    all.insert(all.end(), explanation.tiles.begin(), explanation.tiles.end());
  std::ranges::sort(all, {}, &WrongTile::start);
  return all;
}

}  // namespace xdna_gemm
