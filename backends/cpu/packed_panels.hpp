// The CPU backend's PackedMatrix: all of B as panels of its full depth.
#pragma once

#include "backends/cpu/packer.hpp"
#include "src/front/engine.hpp"
#include "src/runtime/team.hpp"
#include "support/buffer.hpp"

namespace xdna_gemm::cpu {

class PackedPanels final : public detail::PackedOperand {
 public:
  PackedPanels(Index k, Index n, const Packer& packer, int threads)
      : PackedOperand(k, n), geometry_(packer.geometry()), packer_(packer), threads_(threads) {
    words_.reserve<Word>(ceil_div(n, geometry_.lanes) * panel_words());
  }

  void fill(InputView b) override {
    constexpr Index batch_cols = 96;  // the panels being written must stay in the cache together
    run_team(threads_for_pass(rows * cols, threads_), [&](Teammate self) {
      const Range share = self.share(cols, geometry_.lanes);
      for (Index col = share.begin; col < share.end; col += batch_cols) {
        packer_.pack_b(b.block(0, col, rows, share.from(col, batch_cols).size()), at(0, col), panel_words());
      }
    });
  }

  Index panel_words() const { return geometry_.panel_words(rows); }

  // `depth` starts a word and `col` a panel.
  Word* at(Index depth, Index col) const {
    return words_.data<Word>() + col / geometry_.lanes * panel_words() +
           geometry_.words(depth) * geometry_.lanes;
  }

 private:
  Geometry geometry_;
  Packer packer_;
  int threads_;
  Buffer words_;
};

}  // namespace xdna_gemm::cpu
