// A caller's matrix that changes only as announced, and the copies of its blocks in the array's own buffers.
#pragma once

#include <list>
#include <optional>

#include "backends/staged/driver.hpp"
#include "src/front/engine.hpp"
#include "src/runtime/team.hpp"

namespace xdna_gemm::staged {

// For one thread at a time. Rows and columns are those of the matrix turned so that its rows are contiguous.
class Kept final : public detail::KeptOperand {
 public:
  struct Block {
    Range rows;
    Range cols;
    bool transposed = false;  // in the view that it was found from
  };

  // One conversion, which may be done without the engine's lock.
  struct Update {
    InputView source;
    MatrixView<Bf16> target;
    SharedBuffer buffer;
  };

  struct Copy {
    Operand operand;
    Block block;
    MatrixView<Bf16> padded;
    SharedBuffer buffer;
    Range unsynced;  // bytes
  };

  explicit Kept(InputView matrix) : matrix_(matrix.col_stride() == 1 ? matrix : matrix.transposed()) {}

  // Where a view lies, if it is a block of this matrix.
  std::optional<Block> locate(InputView view) const;

  // `layout` gives the padded sizes and the strides, as the view has the block. Null if there is none yet.
  Copy* find(Operand operand, const Block& block, MatrixView<Bf16> layout);

  // `layout` is now the filled buffer. Those used longest ago go, so that all hold under three times the
  // matrix.
  Copy& add(Operand operand, const Block& block, MatrixView<Bf16> layout, SharedBuffer buffer);

  // What a change calls for. It counts as unsynced from now on.
  void add_updates(InputView changed, std::vector<Update>& updates);

  // For when locked memory runs out: it is staged for each product from then on. Returns whether that freed
  // any.
  bool give_way();
  bool has_given_way() const { return has_given_way_; }

 private:
  InputView matrix_;
  std::list<Copy> copies_;  // the latest used first
  bool has_given_way_ = false;
};

}  // namespace xdna_gemm::staged
