#include "backends/cpu/thin_product.hpp"

#include "backends/cpu/blocking.hpp"
#include "src/runtime/team.hpp"

namespace xdna_gemm::cpu {
namespace {

// A thread takes a band of columns at a time. Its sums take 2 KiB a row, and stay in the L1 cache.
constexpr Index max_band_cols = 512;
constexpr Index thin_step_depth = 1024;

void pack_step(InputView a, const Toolkit& toolkit, Word* panels, Index panel_words) {
  const Geometry& geometry = toolkit.kernels.geometry;
  const Index lanes = geometry.lanes;
  const Index depth_words = geometry.words(a.cols());
  toolkit.packer.pack_b(a.transposed(), panels, panel_words);
  // A strip pads only to an even count of words. Past that, products of -0 keep even the sign of a zero sum.
  const Word negative_zeros = geometry.depth_per_word == 1 ? 0x80000000 : 0x80008000;
  for (Index panel = 0; panel < ceil_div(a.rows(), lanes); ++panel) {
    Word* const words = panels + panel * panel_words;
    std::fill(words + round_up(depth_words, 2) * lanes, words + round_up(depth_words, lanes) * lanes,
              negative_zeros);
  }
}

}  // namespace

bool suits_thin(Shape shape, const Kernels& kernels) {
  const Geometry& geometry = kernels.geometry;
  return shape.m <= kernels.max_thin_rows && shape.n >= 2 * geometry.lanes &&
         geometry.words(shape.k) >= geometry.lanes;
}

void run_thin(const detail::Product& product, int team, const Toolkit& toolkit, Workspace& workspace) {
  const Shape shape = product.shape();
  const Geometry& geometry = toolkit.kernels.geometry;
  const int threads = useful_threads(shape, team);
  const Index bands = round_up(ceil_div(shape.n, max_band_cols), threads);
  const Index padded_rows = round_up(shape.m, geometry.lanes);
  const Index panel_words = geometry.panel_words(std::min(shape.k, thin_step_depth));
  const Index sums_stride = round_up(ceil_div(shape.n, bands), chunk_words) + chunk_words;
  workspace.reserve_threads(threads, padded_rows / geometry.lanes * panel_words,
                            2 * padded_rows * sums_stride);

  std::atomic<int> bands_taken = 0;
  run_team(threads == 1 ? 1 : team, [&](Teammate self) {
    if (self.index >= threads) return;
    Word* const a = workspace.threads[self.index].slice.data<Word>();
    float* const sums = workspace.threads[self.index].sums.data<float>();
    // A thread's first band is always the same one, which its cache may still hold.
    const int working = std::min(threads, self.team_size);
    for (Index band = self.index; band<bands; band = bands> working ? working + bands_taken++ : bands) {
      const Range cols = Range{0, shape.n}.part(band, bands, chunk_words);
      if (cols.size() == 0) continue;
      std::fill_n(sums, padded_rows * sums_stride, 0.0F);
      for (Index k = 0; k < shape.k; k += thin_step_depth) {
        const Index depth = std::min(thin_step_depth, shape.k - k);
        pack_step(product.a.block(0, k, shape.m, depth), toolkit, a, panel_words);
        toolkit.kernels.multiply_thin({a, panel_words, shape.m,
                                       product.b.block(k, cols.begin, depth, cols.size()), sums, sums_stride,
                                       sums + padded_rows * sums_stride});
      }
      toolkit.finish({sums, shape.m, cols.size(), sums_stride, 1}, 0, cols.begin, product.output);
    }
  });
}

}  // namespace xdna_gemm::cpu
