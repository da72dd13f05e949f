// The model's arithmetic on blocks that are small enough for a core's caches, vectorised with Highway. Unlike
// a context's GEMM, these products pack nothing and start no thread. Rows are contiguous unless it says
// otherwise.
#pragma once

#include <cstdint>
#include <span>

#include "common.hpp"

namespace finetune::blocks {

using In = MatrixView<const float>;
using Out = MatrixView<float>;

// Of a vector. A block is fastest if its columns are a multiple of this.
Index vector_floats();

inline constexpr Index line_floats = 16;  // in a cache line

// The place need not exist, and so is not formed as a pointer.
inline void prefetch(const float* base, Index offset) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(base) + offset * sizeof(float);
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

// With each line of b and c, a product fetches the one that lies so many floats further on, so that memory
// and the multipliers work at once. A CPU's own prefetchers do not foresee short pieces of long rows.
struct Ahead {
  Index b = 0;
  Index c = 0;
};

// c = a b, and c += a b. `a` may have any strides. Each sum takes its terms in order, so its bits do not
// depend on how a product is cut into blocks.
void multiply(const In& a, const In& b, const Out& c, Ahead ahead = {});
void multiply_add(const In& a, const In& b, const Out& c, Ahead ahead = {});

// c += a b^T. It fetches ahead of `a`.
void add_dots(const In& a, const In& b, const Out& c, Index ahead);

// to = factor from, and to = from^T.
void copy(In from, Out to, float factor = 1);
void transpose(In from, Out to);

// Sets the scores outside a band of columns to minus infinity. With each row, the band moves `step` to the
// right.
void keep_band(Out scores, Stretch band, Index step);

// The steps of a softmax down each column. Every span has a value for each column.
void raise_peaks(In scores, std::span<float> peaks);

// Replaces each score with exp(score - peak), and adds that to its total.
void exponentiate(Out scores, std::span<const float> peaks, std::span<float> totals);

// Turns the scores into probabilities, and the gradient of the probabilities into that of the scores.
// `expected` is the mean of the first gradient under the probabilities.
void softmax_backward(Out scores, std::span<const float> log_totals, std::span<const float> expected,
                      Out gradient);

}  // namespace finetune::blocks
