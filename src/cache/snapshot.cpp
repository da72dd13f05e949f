#include "src/cache/snapshot.hpp"

#include <cstdlib>

#include "src/pack/padded.hpp"

namespace xdna_gemm::detail {
namespace {

template <class T>
OutputView laid_out_like(InputView matrix, Buffer& memory) {
  const bool by_columns = std::abs(matrix.row_stride()) < std::abs(matrix.col_stride());
  return (by_columns ? col_major<T> : row_major<T>)(memory.reserve<T>(matrix.rows() * matrix.cols()),
                                                    matrix.rows(), matrix.cols());
}

float widened(float value) { return value; }
float widened(Bf16 value) { return to_float(value); }

void copy_unrounded(InputView source, MatrixView<float> target) {
  source.visit([&](auto from) {
    for (Index row = 0; row < from.rows; ++row) {
      for (Index col = 0; col < from.cols; ++col) target(row, col) = widened(from(row, col));
    }
  });
}

}  // namespace

Snapshot::Snapshot(std::shared_ptr<Engine> engine, InputView matrix)
    : engine_(std::move(engine)),
      values_(engine_->settings.design.format == Format::f32 ? laid_out_like<float>(matrix, memory_)
                                                             : laid_out_like<Bf16>(matrix, memory_)),
      held_(*engine_->settings.cache, values_, Changes::none) {}

void Snapshot::fill(InputView matrix) {
  if (matrix.empty()) return;
  engine_->clear_way_for({.b = matrix});
  const bool by_columns = values_.col_stride() != 1;
  const InputView source = by_columns ? matrix.transposed() : matrix;
  const OutputView target = by_columns ? values_.transposed() : values_;
  const PackPadded round = pack_padded_for(engine_->settings.target);
  run_team(threads_for_pass(source.rows() * source.cols(), engine_->settings.threads), [&](Teammate self) {
    const Range rows = self.share(source.rows());
    const InputView from = source.block(rows.begin, 0, rows.size(), source.cols());
    const OutputView to = target.block(rows.begin, 0, rows.size(), source.cols());
    to.type() == ElementType::f32 ? copy_unrounded(from, to.as<float>()) : round(from, to.as<Bf16>());
  });
  held_.mark_all_stale();
}

}  // namespace xdna_gemm::detail
