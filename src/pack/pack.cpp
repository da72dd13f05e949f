#include "xdna_gemm/pack.hpp"

#include "src/front/operands.hpp"
#include "src/front/output.hpp"
#include "src/pack/padded.hpp"
#include "src/runtime/fork_guard.hpp"
#include "src/runtime/team.hpp"
#include "support/fail.hpp"

namespace xdna_gemm {

void pack_padded(InputView source, MatrixView<Bf16> padded) {
  check_input("the source", source);
  check_output("the padded matrix", padded);
  check_apart("the padded matrix", padded, "the source", source);
  if (padded.rows < source.rows() || padded.cols < source.cols()) {
    fail(ErrorCode::invalid_argument, "cannot pack a {}x{} matrix into {}x{}: the padded one must hold it",
         source.rows(), source.cols(), padded.rows, padded.cols);
  }
  if (padded.row_stride != 1 && padded.col_stride != 1) {
    fail(ErrorCode::invalid_argument, "the padded matrix has strides {} and {}: one of them must be 1",
         padded.row_stride, padded.col_stride);
  }
  const PackPadded pack = pack_padded_for(find_target());
  const DefaultFloatEnvironment environment;
  const ForkGuard whole;
  mark_written({padded});
  pack(source, padded);
}

void unpack_padded(MatrixView<const float> padded, MatrixView<float> c, const Epilogue& epilogue) {
  const Output output{c, epilogue};
  check_input("the padded matrix", padded);
  check_outputs(output);
  check_apart(output, "the padded matrix", padded);
  if (padded.rows < c.rows || padded.cols < c.cols || padded.col_stride != 1) {
    fail(ErrorCode::invalid_argument,
         "cannot crop a {}x{} matrix with column stride {} to {}x{}: it must be row-major and no smaller",
         padded.rows, padded.cols, padded.col_stride, c.rows, c.cols);
  }
  const Finish finish = finish_for(find_target());
  const DefaultFloatEnvironment environment;
  const ForkGuard whole;
  mark_written(output);
  finish(padded.block(0, 0, c.rows, c.cols), 0, 0, output);
}

}  // namespace xdna_gemm
