#include "backends/cpu/step.hpp"

namespace xdna_gemm::cpu {

StepMultiplier::StepMultiplier(const detail::Product& product, const Toolkit& toolkit, Index group_cols,
                               bool keeps_sums)
    : output_(product.output),
      kernels_(toolkit.kernels),
      geometry_(kernels_.geometry),
      finish_(toolkit.finish),
      k_(product.shape().k),
      group_cols_(group_cols),
      keeps_sums_(keeps_sums) {}

// Calls multiply_strip(strip, C's rows, C's columns), and applies the epilogue wherever the kernel cannot.
template <class Visitor>
void StepMultiplier::for_each_strip(const Step& step, const Visitor& multiply_strip) const {
  const bool fused = finishes(step) && output_.is_linear() && output_.c.type() == ElementType::f32 &&
                     output_.c.col_stride() == 1;
  for (Index c_col = step.cols.begin; c_col < step.cols.end; c_col += group_cols_) {
    const Range cols = step.cols.from(c_col, group_cols_);
    const Index col = c_col - step.cols.begin;
    Strip strip{.a = step.a.words,
                .b = step.b.words + col / geometry_.lanes * step.b.stride,
                .panel_words = step.b.stride,
                .cols = cols.size(),
                .panels = ceil_div(cols.size(), geometry_.lanes),
                .depth = step.depth.size(),
                .sums_stride = step.sums_stride,
                .resume = step.depth.begin > 0};
    for (Index c_row = step.rows.begin; c_row < step.rows.end; c_row += geometry_.tile_rows) {
      const Range rows = step.rows.from(c_row, geometry_.tile_rows);
      strip.rows = rows.size();
      strip.sums = step.sums + (keeps_sums_ ? (c_row - step.rows.begin) * step.sums_stride + col : 0);
      strip.out = fused ? output_.corner(c_row, c_col) : OutputCorner{};
      multiply_strip(strip, rows, cols);
      if (finishes(step) && !fused)
        finish_({strip.sums, rows.size(), cols.size(), step.sums_stride, 1}, c_row, c_col, output_);
      strip.a += step.a.stride;
    }
  }
}

void StepMultiplier::multiply(const Step& step) const {
  Requests none;
  for_each_strip(step, [&](Strip& strip, Range /*rows*/, Range /*cols*/) {
    strip.requests = &none;
    kernels_.multiply(strip);
  });
}

void StepMultiplier::multiply(const Step& step, std::array<LineWalk, 2> upcoming) const {
  if (geometry_.words(step.depth.size()) < chunk_words) return multiply(step);  // no time to request anything
  Index strips_left =
      ceil_div(step.rows.size(), geometry_.tile_rows) * ceil_div(step.cols.size(), group_cols_);
  for_each_strip(step, [&](Strip& strip, Range rows, Range cols) {
    Requests requests;
    for (LineWalk& walk : upcoming) requests.add(walk.split_off(strips_left));
    --strips_left;
    if (finishes(step) && strip.out.c == nullptr) {
      const Output part = output_.block(rows.begin, cols.begin, rows.size(), cols.size());
      requests.add(LineWalk::over(part.epilogue.pre_activation));
      requests.add(LineWalk::over(part.c));
    }
    strip.requests = &requests;
    kernels_.multiply(strip);
  });
}

// Each tile of A requests its own part of every panel of the next slice.
void StepMultiplier::multiply_stored(const Step& step, const Word* next_slice) const {
  const Index line_step = ceil_div(cache_line_bytes, ceil_div(step.rows.size(), geometry_.tile_rows));
  const Index panel_lines = kernels_.stored_geometry.words(step.depth.size()) * geometry_.lanes / chunk_words;
  for_each_strip(step, [&](Strip& strip, Range rows, Range /*cols*/) {
    strip.next_b = reinterpret_cast<Address>(next_slice) + (strip.b - step.b.words) * sizeof(Word) +
                   (rows.begin - step.rows.begin) / geometry_.tile_rows * panel_lines * line_step;
    strip.next_b_step = line_step;
    kernels_.multiply_stored(strip);
  });
}

}  // namespace xdna_gemm::cpu
