// What an xclbin of one dataflow does with the words that reach it: how its memory tiles reorder a tile, and
// how its kernel reads one. Each dataflow has a model in dataflows/. A model owes nothing to src/dataflow/ or
// to the packer, so that they check each other.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>

#include "backends/exact/accumulate.hpp"
#include "xdna_gemm/design.hpp"

namespace xdna_gemm::sim {

// Counted in tiles.
struct TilePlace {
  Index row = 0;
  Index col = 0;
  friend bool operator==(const TilePlace&, const TilePlace&) = default;
};

// A host's buffer, as rows of words that are cut into the cores' tiles.
struct TileGrid {
  Index tile_rows = 0;
  Index tile_row_words = 0;
  Index row_words = 0;
  // From a tile's place in the buffer to its place in the matrix as it is multiplied.
  std::function<TilePlace(TilePlace)> in_matrix = std::identity();
};

inline TilePlace transposed_place(TilePlace stored) { return {stored.col, stored.row}; }

// One thread's working memory.
struct CoreScratch {
  Buffer core;  // one tile, as a core holds it
  Buffer a, b;  // a block's values, in bf16
  Buffer arithmetic;
};

// One tile of K, for a rectangle of cores.
struct Step {
  const std::byte* a = nullptr;  // a tile for each row of cores, in the order that the shims sent its words
  const std::byte* b = nullptr;  // likewise for each column
  MatrixView<float> sums;        // the cores' tiles, side by side
  exact::Accumulate accumulate = nullptr;
};

class Model {
 public:
  virtual ~Model() = default;

  // Of what one core multiplies at a time.
  virtual Index tile_words(Operand operand) const = 0;

  // Where the product of a launch wants each tile to come from, or to go.
  virtual TileGrid grid(Operand operand, Shape launch) const = 0;

  // Neither allocates or throws. The second gives a core's sums in the order that they reach the shim.
  virtual void multiply(const Step& step, CoreScratch& scratch) const = 0;
  virtual void send(MatrixView<const float> sums, float* tile, CoreScratch& scratch) const = 0;
};

std::unique_ptr<Model> make_plain_model(const Design& design);
std::unique_ptr<Model> make_fused_model(const Design& design);

// The design has been checked.
inline std::unique_ptr<Model> make_model(const Design& design) {
  constexpr std::array makers{make_plain_model, make_fused_model};  // in the order of Dataflow
  return makers.at(static_cast<std::size_t>(design.dataflow))(design);
}

}  // namespace xdna_gemm::sim
