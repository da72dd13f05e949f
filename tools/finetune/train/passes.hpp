// How a step's sequences fall into passes. An NPU wants whole blocks of rows, and two passes at a time, so
// that it multiplies for one while the CPU works on the other. The cost model chooses, and never a timing.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "model/batch.hpp"
#include "model/parameters.hpp"
#include "xdna_gemm/padding.hpp"
#include "xdna_gemm/passes.hpp"

namespace finetune {

inline constexpr double max_padding_waste = 0.1;

// The loosest under which a run wastes no more than that, whatever its passes' sizes.
xdna_gemm::PaddingLimits padding_limits(const Layout& trained, const xdna_gemm::Context& context);

using Picks = std::vector<Index>;  // some of a step's sequences, in its order
using Round = std::vector<Picks>;  // one pass, or two that run out of phase, the larger first

using ProductCounts = std::map<xdna_gemm::Shape, Index>;

class PassPlanner {
 public:
  PassPlanner(const Layout& trained, xdna_gemm::Context context);

  // On the CPU, each round is the next `batch` sequences. On an NPU, none has more tokens than the largest of
  // those, or than `room`.
  std::vector<Round> plan(std::span<const PassSize> sequences, Index batch, Index room);

  // The fewest tokens in a second pass.
  Index least_beside() const { return least_tokens_beside(weights_, context_.design()); }

 private:
  struct Seconds {
    double npu = 0;
    double cpu = 0;

    double total() const { return npu + cpu; }
  };

  Picks fill(std::span<const PassSize> sequences, const Picks& left, Index room);
  Round split(std::span<const PassSize> sequences, const Picks& whole);
  std::vector<PassSize> second_passes(std::span<const PassSize> sequences, const Picks& whole,
                                      std::vector<PassSize> possible) const;
  Seconds seconds_of(PassSize pass);
  Seconds seconds_of(const ProductCounts& products, Index rows, std::map<Index, Seconds>& known) const;

  xdna_gemm::Context context_;
  Config config_;
  xdna_gemm::Weights weights_;
  ProductCounts block_products_;
  ProductCounts head_products_;
  std::map<Index, Seconds> block_seconds_;  // by rows
  std::map<Index, Seconds> head_seconds_;
};

}  // namespace finetune
