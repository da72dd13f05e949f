// Where each element of a right result may lie. docs/checking.md gives the derivation.
//
// The worst case, K u S, is hundreds of terms wide at K = 50304. But an addition errs by at most u times its
// own result, and such errors add up as a random walk does. What does not, the drift of a long chain of like
// terms, is measured instead: the band is drawn around three sums that were really made.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <memory>
#include <numbers>

#include "src/verify/factors.hpp"
#include "xdna_gemm/context.hpp"

namespace xdna_gemm::verify {

struct Interval {
  double low = 0;
  double high = 0;
  bool holds(double value) const { return low <= value && value <= high; }
};

inline bool is_bf16(float value) { return (std::bit_cast<std::uint32_t>(value) & 0xFFFFU) == 0; }

// Zeros of either sign are alike, and so are all NaNs.
inline bool alike(float one, float other) { return one == other || (std::isnan(one) && std::isnan(other)); }

// The most that `additions` roundings add up to, over the largest partial sum, but for a chance of 3e-14.
double walk_bound(Index additions);

enum class Standing {
  right,
  doubtful,  // only an unusual order of summation would give it, so it is wrong if a fault explains it
  wrong,     // no order would
};

class Band {
 public:
  struct Element {
    float model;
    float chain;      // the cpu backend's sum
    float accurate;   // short sums, added in f64
    float ascending;  // the bound on the error of a sum in ascending K
    float any_order;  // 0 where every order is exact

    float width() const { return std::min(ascending, any_order); }
    std::array<float, 3> sums() const { return {accurate, model, chain}; }
  };

  // With `rounded`, a value that is a bf16 stands for every sum that rounds to it.
  Band(const Factors& factors, ConstView model, bool rounded, int threads);

  const Element& at(Index row, Index col) const { return elements_(row, col); }
  double width_in_steps() const { return width_in_steps_; }

  Interval sums_behind(float value) const;
  Standing standing(const Element& element, Interval sums) const;

  // Whether a fault that adds `shift` to the element would give one of `sums`.
  bool fits(const Element& element, Interval sums, double shift = 0) const;

  // Whether other inputs, whose sum on the cpu backend is `sum`, would. Theirs need not be exact if ours is.
  bool fits_other(const Element& element, Interval sums, float sum) const;

  // It holds every shift that fits.
  Interval shifts(const Element& element, Interval sums) const;

 private:
  // A hypothesis and the result each have an error of their own.
  static constexpr double fit_widths = std::numbers::sqrt2;
  // So a fault has to explain at least as much as it may leave unexplained.
  static constexpr double doubt_widths = 2 * fit_widths;

  struct Totals {
    double widths = 0;
    double steps = 0;
  };
  Totals fill(const Factors& factors, const Factors& magnitudes, ConstView model, Range rows, Range cols,
              const Context& cpu);

  std::unique_ptr<Element[]> storage_;  // not zeroed, so that the threads share its page faults
  MatrixView<Element> elements_;
  bool rounded_;
  double walk_;
  double exact_up_to_;  // a sum whose magnitudes add up to less is exact in any order
  double width_in_steps_ = 0;
};

}  // namespace xdna_gemm::verify
