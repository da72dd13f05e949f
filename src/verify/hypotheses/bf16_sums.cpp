// Sums went to bf16 too often, or not to the nearest.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "src/verify/inquiry.hpp"

namespace xdna_gemm::verify {
namespace {

enum class Narrowing { nearest, down, toward_zero };

template <Narrowing narrowing>
float narrowed(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t carry = narrowing == Narrowing::nearest ? 0x7FFFU + (bits >> 16 & 1U)
                              : narrowing == Narrowing::down  ? (bits >> 31) * 0xFFFFU
                                                              : 0;
  return std::bit_cast<float>((bits + carry) & 0xFFFF0000U);
}

// The order within a tile of K can tip a rounding. Rounding is monotonic, so the least and the most that each
// sum can be are carried along.
template <Narrowing narrowing>
bool fits_narrowed_sums(const Inquiry& inquiry, const Factors& magnitudes, Range rows, Range cols,
                        Index step) {
  constexpr Index lanes = 8;  // a fixed count, which the compiler vectorises
  struct Group {
    std::array<float, lanes> low, high;
  };
  const Index count = round_up(rows.size() * cols.size(), lanes);
  std::vector<Group> groups(count / lanes);
  std::vector<float> sums(count);
  std::vector<float> sizes(count);
  const bool is_exact = Suspect{.rows = rows, .cols = cols, .worst = {rows.begin, cols.begin}}.all(
      [&](Index row, Index col) { return inquiry.band.at(row, col).any_order == 0; });
  const auto error = static_cast<float>(is_exact ? 0 : walk_bound(2 * step));
  const Range depth{0, inquiry.factors.depth()};
  for (Index first = 0; first < depth.end; first += step) {
    const Range k = depth.from(first, step);
    inquiry.cpu.gemm(inquiry.factors.of_a(rows, k), inquiry.factors.of_b(k, cols),
                     row_major(sums.data(), rows.size(), cols.size()));
    inquiry.cpu.gemm(magnitudes.of_a(rows, k), magnitudes.of_b(k, cols),
                     row_major(sizes.data(), rows.size(), cols.size()));
    for (Index at = 0; at < count; at += lanes) {
      auto [low, high] = groups[at / lanes];
      for (Index i = 0; i < lanes; ++i) {
        low[i] = narrowed<narrowing>(low[i] + sums[at + i] - error * (std::abs(low[i]) + sizes[at + i]));
        high[i] = narrowed<narrowing>(high[i] + sums[at + i] + error * (std::abs(high[i]) + sizes[at + i]));
      }
      groups[at / lanes] = {low, high};
    }
  }
  for (Index at = 0; at < rows.size() * cols.size(); ++at) {
    const Group& group = groups[at / lanes];
    const float value = inquiry.c(rows.begin + at / cols.size(), cols.begin + at % cols.size());
    if (!Interval{group.low[at % lanes], group.high[at % lanes]}.holds(value)) return false;
  }
  return true;
}

bool holds_only_bf16(const Inquiry& inquiry, const Suspect& tile) {
  return tile.all([&](Index row, Index col) { return is_bf16(inquiry.c(row, col)); });
}

template <Narrowing narrowing>
void test_narrowed_sums(Inquiry& inquiry, const Factors& magnitudes, std::string_view how) {
  const Index step = inquiry.design.tile.k;
  inquiry.test({Cause::bf16_sums, fmt::format("sums were {} to bf16 after every {} of K", how, step)},
               [&](const Suspect& tile) {
                 const auto [row, col] = tile.worst;
                 return holds_only_bf16(inquiry, tile) &&
                        fits_narrowed_sums<narrowing>(inquiry, magnitudes, {row, row + 1}, {col, col + 1},
                                                      step) &&
                        fits_narrowed_sums<narrowing>(inquiry, magnitudes, tile.rows, tile.cols, step);
               });
}

void test_narrowed_result(Inquiry& inquiry, Narrowing narrowing, std::string_view how) {
  inquiry.test({Cause::rounding, fmt::format("C was {} to bf16, not rounded to the nearest", how)},
               [&](const Suspect& tile) {
                 return tile.all([&](Index row, Index col) {
                   const float value = inquiry.c(row, col);
                   const auto bits = std::bit_cast<std::uint32_t>(value);
                   const float last = std::bit_cast<float>(
                       narrowing == Narrowing::down && value < 0 ? bits - 0xFFFFU : bits + 0xFFFFU);
                   return is_bf16(value) && inquiry.band.fits(inquiry.band.at(row, col),
                                                              {std::min(value, last), std::max(value, last)});
                 });
               });
}

}  // namespace

void test_bf16_sums(Inquiry& inquiry) {
  if (std::ranges::none_of(inquiry.open, [&](const Suspect& tile) { return holds_only_bf16(inquiry, tile); }))
    return;
  test_narrowed_result(inquiry, Narrowing::toward_zero, "truncated");
  test_narrowed_result(inquiry, Narrowing::down, "rounded down");
  const Factors magnitudes = inquiry.factors.magnitudes();
  test_narrowed_sums<Narrowing::nearest>(inquiry, magnitudes, "rounded");
  test_narrowed_sums<Narrowing::down>(inquiry, magnitudes, "rounded down");
}

}  // namespace xdna_gemm::verify
