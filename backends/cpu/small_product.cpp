#include "backends/cpu/small_product.hpp"

#include <array>

#include "backends/cpu/step.hpp"

namespace xdna_gemm::cpu {
namespace {

// Whole tiles of 6 or 8 rows, and whole panels.
constexpr Index max_small_lines = 48;
constexpr Index max_small_words = 32;  // of K

// Each panel has a chunk to spare.
constexpr Index packed_a_words = max_small_lines * max_small_words;
constexpr Index packed_b_words = max_small_lines * (max_small_words + chunk_words);
constexpr Index max_tile_rows = 8;

}  // namespace

bool suits_small(Shape shape, const Geometry& geometry) {
  return shape.m <= max_small_lines && shape.n <= max_small_lines &&
         shape.k <= max_small_words * geometry.depth_per_word;
}

void run_small(const detail::Product& product, const Toolkit& toolkit) {
  const auto [m, k, n] = product.shape();
  const Geometry& geometry = toolkit.kernels.geometry;
  alignas(cache_line_bytes) std::array<Word, packed_a_words> a;
  alignas(cache_line_bytes) std::array<Word, packed_b_words> b;
  alignas(cache_line_bytes) std::array<float, max_tile_rows * max_small_lines> sums;
  const Step step{.rows = {0, m},
                  .cols = {0, n},
                  .depth = {0, k},
                  .a = {a.data(), geometry.tile_words(k)},
                  .b = {b.data(), geometry.panel_words(k)},
                  .sums = sums.data(),
                  .sums_stride = max_small_lines};
  toolkit.packer.pack_a(product.a, a.data(), step.a.stride);
  toolkit.packer.pack_b(product.b, b.data(), step.b.stride);
  StepMultiplier(product, toolkit, max_small_lines, false).multiply(step);
}

}  // namespace xdna_gemm::cpu
