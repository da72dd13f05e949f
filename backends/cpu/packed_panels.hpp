// The CPU backend's copy of a packed B: panels of its full depth.
#pragma once

#include "backends/cpu/packer.hpp"
#include "src/cache/copy.hpp"
#include "src/runtime/team.hpp"
#include "support/buffer.hpp"

namespace xdna_gemm::cpu {

class PackedPanels final : public detail::Converted {
 public:
  PackedPanels(Index k, Index n, const Packer& packer, int threads)
      : geometry_(packer.geometry()), depth_(k), packer_(packer), threads_(threads) {
    words_.reserve<Word>(count_words(k, n, geometry_));
  }

  static Index count_words(Index k, Index n, const Geometry& geometry) {
    return ceil_div(n, geometry.lanes) * geometry.panel_words(k);
  }

  void convert(InputView part, Index first_row, Index first_col) override {
    constexpr Index batch_cols = 96;  // the panels being written must stay in the cache together
    run_team(threads_for_pass(part.rows() * part.cols(), threads_), [&](Teammate self) {
      const Range share = self.share(part.cols(), geometry_.lanes);
      for (Index col = share.begin; col < share.end; col += batch_cols) {
        packer_.pack_b(part.block(0, col, part.rows(), share.from(col, batch_cols).size()),
                       at(first_row, first_col + col), panel_words());
      }
    });
  }

  Index panel_words() const { return geometry_.panel_words(depth_); }

  // `depth` starts a word and `col` a panel.
  Word* at(Index depth, Index col) const {
    return words_.data<Word>() + col / geometry_.lanes * panel_words() +
           geometry_.words(depth) * geometry_.lanes;
  }

 private:
  Geometry geometry_;
  Index depth_;
  Packer packer_;
  int threads_;
  Buffer words_;
};

}  // namespace xdna_gemm::cpu
