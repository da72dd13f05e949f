#include "src/verify/band.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "src/verify/parallel.hpp"
#include "xdna_gemm/arithmetic.hpp"

namespace xdna_gemm::verify {
namespace {

// Partial sums are sampled every `k` terms. A panel's working set stays in the L2 cache.
constexpr Shape panel{128, 256, 192};

// The largest power of two that divides every value.
double common_unit(const Matrix<Bf16>& matrix) {
  int lowest = 255;
  for (const Bf16 value : matrix.values()) {
    const int exponent = value.bits >> 7 & 0xFF;
    lowest = std::min(lowest, exponent == 0 ? 255 : exponent + std::countr_zero(value.bits | 0x80U));
  }
  return std::ldexp(1.0, lowest - 134);
}

// Multiples of one unit add exactly while they fit 24 bits, unless the unit itself would be flushed.
double exact_sums_limit(const Factors& factors) {
  const double unit = common_unit(factors.a) * common_unit(factors.b_columns);
  return unit < std::numeric_limits<float>::min() ? 0 : unit / f32_unit_roundoff;
}

bool reaches(const Band::Element& element, Interval sums, double shift, double slack) {
  return std::ranges::any_of(element.sums(), [&](float sum) {
    if (std::isfinite(sum + shift)) return Interval{sums.low - slack, sums.high + slack}.holds(sum + shift);
    return shift == 0 ? alike(static_cast<float>(sums.low), sum) || sums.high == sum
                      : !std::isfinite(sums.low);
  });
}

Interval span_of_sums(const Band::Element& element) {
  return {std::min({element.accurate, element.model, element.chain}),
          std::max({element.accurate, element.model, element.chain})};
}

}  // namespace

// An error that is uniform within u s has a variance of (u s)^2 / 3. A sum of such errors passes 8 standard
// deviations with a chance under 2 exp(-8^2 / 2).
double walk_bound(Index additions) {
  return 8 * f32_unit_roundoff * std::sqrt(static_cast<double>(additions) / 3);
}

Band::Band(const Factors& factors, ConstView model, bool rounded, int threads)
    : storage_(std::make_unique_for_overwrite<Element[]>(model.rows * model.cols)),
      elements_(row_major(storage_.get(), model.rows, model.cols)),
      rounded_(rounded),
      walk_(walk_bound(factors.depth())),
      exact_up_to_(exact_sums_limit(factors)) {
  const Factors magnitudes = factors.magnitudes();
  const Context cpu({.threads = 1});
  const Index down = ceil_div(model.rows, panel.m);
  std::vector<Totals> totals(down * ceil_div(model.cols, panel.n));
  parallel_for(std::ssize(totals), threads, [&](Index index) {
    totals[index] =
        fill(factors, magnitudes, model, Range{0, model.rows}.from(index % down * panel.m, panel.m),
             Range{0, model.cols}.from(index / down * panel.n, panel.n), cpu);
  });
  Totals all;
  for (const auto& [widths, steps] : totals) all = {all.widths + widths, all.steps + steps};
  if (all.steps > 0) width_in_steps_ = all.widths / all.steps;
}

Band::Totals Band::fill(const Factors& factors, const Factors& magnitudes, ConstView model, Range rows,
                        Range cols, const Context& cpu) {
  struct Running {
    double sum = 0;
    double magnitude = 0;
    double squares = 0;  // of every partial sum so far, at most
  };
  const Range depth{0, factors.depth()};
  Matrix<Running> running(rows.size(), cols.size());
  Matrix<float> sums(rows.size(), cols.size());
  Matrix<float> sizes(rows.size(), cols.size());
  for (Index first = 0; first < depth.end; first += panel.k) {
    const Range k = depth.from(first, panel.k);
    cpu.gemm(factors.of_a(rows, k), factors.of_b(k, cols), sums);
    cpu.gemm(magnitudes.of_a(rows, k), magnitudes.of_b(k, cols), sizes);
    const float* sum = sums.values().data();
    const float* size = sizes.values().data();
    const auto terms = static_cast<double>(k.size());
    for (Running& each : running.values()) {
      // A walk of length `size` between two points gets no further from zero than this.
      const double end = each.sum + *sum++;
      const double furthest = (std::abs(each.sum) + std::abs(end) + *size) / 2;
      each = {end, each.magnitude + *size++, each.squares + terms * furthest * furthest};
    }
  }
  cpu.gemm(factors.of_a(rows, depth), factors.of_b(depth, cols), sums);

  const double flushed = summation_bound(depth.end).absolute;
  const double short_sums = summation_bound(std::min(depth.end, panel.k)).relative;
  const double one_addition = walk_bound(1);
  const double step_share = group_size / static_cast<double>(std::max(depth.end, group_size));
  Totals totals;
  for (Index i = 0; i < rows.size(); ++i) {
    for (Index j = 0; j < cols.size(); ++j) {
      const auto [sum, magnitude, squares] = running(i, j);
      Element& element = elements_(rows.begin + i, cols.begin + j);
      element = {model(rows.begin + i, cols.begin + j), sums(i, j), static_cast<float>(sum), 0, 0};
      if (!std::isfinite(magnitude)) continue;
      // In no order does a partial sum pass the total of the positive terms, or that of the negative ones.
      const double any_order = walk_ * (magnitude + std::abs(sum)) / 2 + short_sums * magnitude;
      element.ascending = static_cast<float>(one_addition * std::sqrt(squares) + flushed);
      element.any_order = static_cast<float>(magnitude < exact_up_to_ ? 0 : any_order + flushed);
      const auto [least, most] = span_of_sums(element);
      totals.widths += most - least + std::min<double>(element.any_order, doubt_widths * element.ascending);
      totals.steps += step_share * std::max(std::abs(sum), magnitude / std::sqrt(double{group_size}));
    }
  }
  return totals;
}

Interval Band::sums_behind(float value) const {
  if (!rounded_ || !is_bf16(value) || value == 0 || std::isnan(value)) return {value, value};
  constexpr std::uint32_t half_step = 0x8000;
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const float inner = std::bit_cast<float>(bits - half_step);
  const float outer = std::isinf(value) ? value : std::bit_cast<float>(bits + half_step);
  return {std::min(inner, outer), std::max(inner, outer)};
}

Standing Band::standing(const Element& element, Interval sums) const {
  if (reaches(element, sums, 0, std::min<double>(element.any_order, doubt_widths * element.ascending)))
    return Standing::right;
  const auto [least, most] = span_of_sums(element);
  const bool possible = sums.high >= least - element.any_order && sums.low <= most + element.any_order;
  return possible ? Standing::doubtful : Standing::wrong;
}

bool Band::fits(const Element& element, Interval sums, double shift) const {
  return reaches(element, sums, shift, fit_widths * (element.width() + walk_ * std::abs(shift)));
}

bool Band::fits_other(const Element& element, Interval sums, float sum) const {
  const double shift = double{sum} - element.chain;
  return reaches(element, sums, shift, fit_widths * (element.ascending + walk_ * std::abs(shift)));
}

Interval Band::shifts(const Element& element, Interval sums) const {
  const auto [least, most] = span_of_sums(element);
  const double largest = std::max(std::abs(sums.low - most), std::abs(sums.high - least)) + element.width();
  const double slack = fit_widths * (element.width() + 2 * walk_ * largest);
  return {sums.low - most - slack, sums.high - least + slack};
}

}  // namespace xdna_gemm::verify
