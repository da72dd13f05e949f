// A range of K was left out, or added twice. The sum over a range is a difference of two running sums, so a
// few elements sift millions of ranges, and the whole tile judges those that are left.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "src/verify/inquiry.hpp"
#include "xdna_gemm/arithmetic.hpp"

namespace xdna_gemm::verify {
namespace {

constexpr Index sieve_elements = 16;
constexpr Index most_ranges = Index{1} << 24;   // for each grain, shortest first
constexpr Index finest_up_to = Index{1} << 16;  // a deeper K is searched only in whole steps

struct Slip {
  Range k;
  double sign = 0;  // -1 if it was left out
};

bool explains(const Inquiry& inquiry, const Suspect& tile, const Slip& slip) {
  double worst = 0;
  for (Index k = slip.k.begin; k < slip.k.end; ++k)
    worst += inquiry.factors.term(tile.worst.row, k, tile.worst.col);
  if (!inquiry.fits(tile.worst.row, tile.worst.col, slip.sign * worst)) return false;
  Matrix<float> sums(tile.rows.size(), tile.cols.size());
  inquiry.cpu.gemm(inquiry.factors.of_a(tile.rows, slip.k), inquiry.factors.of_b(slip.k, tile.cols), sums);
  return tile.all([&](Index row, Index col) {
    return inquiry.fits(row, col, slip.sign * sums(row - tile.rows.begin, col - tile.cols.begin));
  });
}

struct Sieve {
  Position place;
  Interval shifts;
  std::vector<double> running = {};  // at each multiple of the grain

  // How far from zero the shift must be, against how well it is known.
  double sharpness() const { return std::abs(shifts.low + shifts.high) / (shifts.high - shifts.low); }
};

std::vector<Sieve> make_sieves(const Inquiry& inquiry, const Suspect& tile, Index grain) {
  std::vector<Sieve> sieves;
  tile.all([&](Index row, Index col) {
    const Sieve sieve{{row, col}, inquiry.band.shifts(inquiry.band.at(row, col), inquiry.seen(row, col))};
    if (!std::isnan(sieve.sharpness())) sieves.push_back(sieve);
    return true;
  });
  std::ranges::stable_sort(sieves, std::greater(), &Sieve::sharpness);
  sieves.resize(std::min(std::ssize(sieves), sieve_elements));
  for (Sieve& sieve : sieves) {
    sieve.running.resize(ceil_div(inquiry.factors.depth(), grain) + 1);
    double sum = 0;
    for (Index k = 0; k < inquiry.factors.depth(); ++k) {
      sum += inquiry.factors.term(sieve.place.row, k, sieve.place.col);
      sieve.running[k / grain + 1] = sum;
    }
  }
  return sieves;
}

// The shortest ranges of whole grains that fit: none, the only one, or two of several.
std::vector<Slip> find_slips(const Inquiry& inquiry, const Suspect& tile, Index grain) {
  const Range depth{0, inquiry.factors.depth()};
  const Index grains = ceil_div(depth.end, grain);
  const std::vector<Sieve> sieves = make_sieves(inquiry, tile, grain);
  std::vector<Slip> found;
  Index depth_left = 16 * depth.end;  // for trials on the whole tile
  for (Index length = 1; length <= grains && length * grains <= most_ranges && found.empty(); ++length) {
    for (Index first = 0; first + length <= grains; ++first) {
      for (const double sign : {-1.0, 1.0}) {
        const auto passes = [&](const Sieve& sieve) {
          return sieve.shifts.holds(sign * (sieve.running[first + length] - sieve.running[first]));
        };
        if (!std::ranges::all_of(sieves, passes)) continue;
        const Slip slip{depth.from(first * grain, length * grain), sign};
        if (explains(inquiry, tile, slip)) found.push_back(slip);
        depth_left -= slip.k.size();
        if (found.size() == 2 || (depth_left < 0 && found.empty())) return found;
      }
    }
  }
  return found;
}

Explanation describe(const Slip& slip, bool is_only) {
  const KRange range{is_only ? std::optional(slip.k.begin) : std::nullopt, slip.k.size(), slip.sign > 0};
  const std::string_view fate = range.added_twice ? "added twice" : "left out";
  return {Cause::missing_k,
          is_only ? fmt::format("K from {} up to {} was {}", slip.k.begin, slip.k.end, fate)
                  : fmt::format("about {} of K were {}; these inputs cannot tell which", range.length, fate),
          range};
}

}  // namespace

void test_missing_k(Inquiry& inquiry) {
  inquiry.search_each([&](const Suspect& first) {
    for (const Index grain : {group_size, inquiry.design.tile.k, Index{1}}) {
      if (grain == 1 && inquiry.factors.depth() > finest_up_to) break;
      const std::vector<Slip> slips = find_slips(inquiry, first, grain);
      if (slips.empty()) continue;
      // Where terms repeat, some range matches any drift, so a fit proves nothing against a doubtful tile.
      const bool is_only = slips.size() == 1;
      inquiry.test(describe(slips.front(), is_only), [&](const Suspect& tile) {
        return (is_only || tile.certain) && explains(inquiry, tile, slips.front());
      });
      return true;
    }
    return false;
  });
}

}  // namespace xdna_gemm::verify
