// The tiles of a result that leave the band, and what has been found out about them.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "src/verify/band.hpp"
#include "xdna_gemm/verify.hpp"

namespace xdna_gemm::verify {

// A hypothesis is believed once it accounts for this many wrong elements. With fewer, one of the millions
// that a search tries could fit by chance, since a bf16 or a small integer says little.
inline constexpr Index least_evidence = 8;

struct Suspect {
  Range rows;
  Range cols;
  Index wrong_elements = 0;  // with the doubtful ones
  bool certain = false;      // some element is worse than doubtful
  bool uniform = false;      // it holds one value
  bool blank = false;        // which is zero or NaN
  Position worst = {};
  std::optional<Position> source = {};

  // Many faults can leave a tile blank, so one bears out none of them.
  Index evidence() const { return blank ? 0 : wrong_elements; }

  // The worst element goes first, since it refutes most hypotheses.
  template <class Test>
  bool all(const Test& test) const {
    if (!test(worst.row, worst.col)) return false;
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index col = cols.begin; col < cols.end; ++col) {
        if (!test(row, col)) return false;
      }
    }
    return true;
  }
};

struct Inquiry {
  InputView a;  // as given
  InputView b;
  ConstView c;
  const Design& design;
  const Factors& factors;
  const Band& band;
  int threads = 1;
  Context cpu{{.threads = 1}};  // for use on each of the threads
  std::vector<Suspect> open = {};
  std::vector<Explanation> explanations = {};

  Shape shape() const { return {c.rows, a.cols(), c.cols}; }
  Interval seen(Index row, Index col) const { return band.sums_behind(c(row, col)); }
  Standing standing(Index row, Index col) const { return band.standing(band.at(row, col), seen(row, col)); }
  bool fits(Index row, Index col, double shift) const {
    return band.fits(band.at(row, col), seen(row, col), shift);
  }

  void find_suspects();

  // Tests every open tile, and closes those that fit if they hold that much evidence between them.
  void test(Explanation hypothesis, const std::function<bool(Suspect&)>& explains,
            Index evidence = least_evidence);

  // Calls `search` on open tiles that hold enough evidence, until it has failed or succeeded too often. A
  // search that succeeds calls test(), so a fault that many tiles share is sought once.
  void search_each(const std::function<bool(const Suspect&)>& search);
};

// The hypotheses, each in a file of hypotheses/.
void test_blank_tiles(Inquiry& inquiry);
void test_fill_patterns(Inquiry& inquiry);
void test_transpositions(Inquiry& inquiry);
void test_other_tiles(Inquiry& inquiry);
void test_shifts(Inquiry& inquiry);
void test_other_inputs(Inquiry& inquiry);
void test_bf16_sums(Inquiry& inquiry);
void test_missing_k(Inquiry& inquiry);

}  // namespace xdna_gemm::verify
