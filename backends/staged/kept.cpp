#include "backends/staged/kept.hpp"

#include <algorithm>
#include <cstdint>

#include "src/front/operands.hpp"

namespace xdna_gemm::staged {
namespace {

Range overlap(Range one, Range other) {
  return {std::max(one.begin, other.begin), std::min(one.end, other.end)};
}

Index address_of(const void* data) { return static_cast<Index>(reinterpret_cast<std::uintptr_t>(data)); }

MatrixView<Bf16> as_in_matrix(MatrixView<Bf16> layout, const Kept::Block& block) {
  return block.transposed ? layout.transposed() : layout;
}

}  // namespace

std::optional<Kept::Block> Kept::locate(InputView view) const {
  const Index stride = matrix_.rows() == 1 ? matrix_.cols() : matrix_.row_stride();
  const Index offset_bytes = address_of(view.data()) - address_of(matrix_.data());
  if (matrix_.empty() || view.type() != matrix_.type() || matrix_.col_stride() != 1 ||
      stride < matrix_.cols() || offset_bytes < 0 || offset_bytes % view.element_bytes() != 0)
    return std::nullopt;
  const Index row = offset_bytes / view.element_bytes() / stride;
  const Index col = offset_bytes / view.element_bytes() % stride;
  for (const bool transposed : {false, true}) {
    const InputView turned = transposed ? view.transposed() : view;
    const Block block{{row, row + turned.rows()}, {col, col + turned.cols()}, transposed};
    if ((turned.rows() == 1 || turned.row_stride() == stride) &&
        (turned.cols() == 1 || turned.col_stride() == 1) && block.rows.end <= matrix_.rows() &&
        block.cols.end <= matrix_.cols())
      return block;
  }
  return std::nullopt;
}

Kept::Copy* Kept::find(Operand operand, const Block& block, MatrixView<Bf16> layout) {
  const MatrixView<Bf16> wanted = as_in_matrix(layout, block);
  const auto found = std::ranges::find_if(copies_, [&](const Copy& copy) {
    return copy.operand == operand && copy.block.rows == block.rows && copy.block.cols == block.cols &&
           copy.padded.rows == wanted.rows && copy.padded.cols == wanted.cols &&
           copy.padded.col_stride == wanted.col_stride;
  });
  if (found == copies_.end()) return nullptr;
  copies_.splice(copies_.begin(), copies_, found);
  return &*found;
}

Kept::Copy& Kept::add(Operand operand, const Block& block, MatrixView<Bf16> layout, SharedBuffer buffer) {
  const Range all{0, layout.rows * layout.cols * element_bytes(operand)};
  copies_.push_front({operand, block, as_in_matrix(layout, block), std::move(buffer), all});
  Index held = 0;
  copies_.remove_if([&](const Copy& copy) {
    held += copy.block.rows.size() * copy.block.cols.size();
    return held > 3 * matrix_.rows() * matrix_.cols();
  });
  return copies_.front();
}

void Kept::add_updates(InputView changed, std::vector<Update>& updates) {
  if (copies_.empty() || !may_overlap(changed, matrix_)) return;
  const Block block = locate(changed).value_or(Block{{0, matrix_.rows()}, {0, matrix_.cols()}});
  for (Copy& copy : copies_) {
    const Range rows = overlap(block.rows, copy.block.rows);
    const Range cols = overlap(block.cols, copy.block.cols);
    if (rows.size() <= 0 || cols.size() <= 0) continue;
    const MatrixView<Bf16> target = copy.padded.block(
        rows.begin - copy.block.rows.begin, cols.begin - copy.block.cols.begin, rows.size(), cols.size());
    updates.push_back({matrix_.block(rows.begin, cols.begin, rows.size(), cols.size()), target, copy.buffer});
    const Index start = address_of(copy.padded.data);
    const Range written{address_of(target.data) - start,
                        address_of(&target(target.rows - 1, target.cols - 1) + 1) - start};
    copy.unsynced = copy.unsynced.size() == 0 ? written
                                              : Range{std::min(written.begin, copy.unsynced.begin),
                                                      std::max(written.end, copy.unsynced.end)};
  }
}

bool Kept::give_way() {
  has_given_way_ = true;
  return !std::exchange(copies_, {}).empty();
}

}  // namespace xdna_gemm::staged
