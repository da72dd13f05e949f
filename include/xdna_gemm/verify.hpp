// Whether a C from anywhere is A B in a design's arithmetic and, if not, where it is wrong and why.
// docs/checking.md derives the band and lists the hypotheses.
//
//   const xdna_gemm::Verdict verdict = xdna_gemm::check_product(a, b, c, design);
//   if (!verdict.passed()) std::puts(to_string(verdict).c_str());
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "xdna_gemm/design.hpp"
#include "xdna_gemm/export.h"
#include "xdna_gemm/matrix.hpp"

namespace xdna_gemm {

enum class Cause {
  unwritten,   // zeros or a fill pattern
  misplaced,   // right values from elsewhere in C
  transposed,  // tiles, sub-tiles or all of C
  missing_k,   // a range of K was left out or added twice
  b_layout,    // B was read in the other layout
  rounding,    // values were truncated, or bfp16 was rounded the other way
  format,      // bfp16 where bf16 was meant, or the reverse
  bf16_sums,   // sums were rounded to bf16 after each tile of K
  unknown,     // no hypothesis fits
};

struct Position {
  Index row = 0;
  Index col = 0;
  friend auto operator<=>(const Position&, const Position&) = default;
};

struct WrongTile {
  Position start = {};  // in C
  Index wrong_elements = 0;
  Position core = {};  // its row and column among the cores, from 0
  int a_shim = 0;      // the columns whose shims carry its operands, under default_placement()
  int b_shim = 0;
  int c_shim = 0;
  std::optional<Position> source = {};  // for a misplaced tile, where its first value belongs
};

struct KRange {
  std::optional<Index> first = {};  // none if the inputs repeat along K, so that several ranges fit
  Index length = 0;
  bool added_twice = false;  // or else left out
};

// A hypothesis, and the tiles whose every element it accounts for.
struct Explanation {
  Cause cause = Cause::unknown;
  std::string detail = {};
  std::optional<KRange> k_range = {};
  std::vector<WrongTile> tiles = {};  // in row-major order
};

struct XDNA_GEMM_API Verdict {
  Shape problem = {};
  Design design = {};
  std::vector<Explanation> explanations = {};  // the one with the most wrong elements first

  // Of a result that passed.
  bool model_bits = false;  // or else it was summed in another order
  bool rounded_to_bf16 = false;

  // The band's mean width over the mean size of 8 terms of a sum. From about 1, so small a loss may hide in
  // f32's own rounding. It is 0 where no band was needed.
  double band_in_steps = 0;

  bool passed() const { return explanations.empty(); }
  std::optional<Cause> cause() const;  // the first explanation's
  std::vector<WrongTile> tiles() const;
};

// The design need not fit its device: see check_reference_design(). `threads` is as in ContextOptions.
XDNA_GEMM_API Verdict check_product(InputView a, InputView b, InputView c, const Design& design = {},
                                    int threads = 0);

// As check_design(), but a tile need only fit a core once over, in bf16. So it takes any that mlir-aie
// builds.
XDNA_GEMM_API void check_reference_design(const Design& design);

struct DesignFlags;
XDNA_GEMM_API Design reference_design(const DesignFlags& flags);

XDNA_GEMM_API std::string_view to_string(Cause cause);

// Each is one line, which names a few tiles at most. The JSON has them all.
XDNA_GEMM_API std::string to_string(const Explanation& explanation);
XDNA_GEMM_API std::string to_string(const Verdict& verdict);
XDNA_GEMM_API std::string to_json(const Verdict& verdict);

}  // namespace xdna_gemm
