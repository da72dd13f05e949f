// Where sums go. Every backend shares this epilogue, and so its bits.
#pragma once

#include "src/simd/target.hpp"
#include "xdna_gemm/epilogue.hpp"

namespace xdna_gemm {

// A writable view of f32 or bf16 elements.
class OutputView : public InputView {
 public:
  OutputView() = default;
  OutputView(MatrixView<float> view) : InputView(view) {}
  OutputView(MatrixView<Bf16> view) : InputView(view) {}

  // T is the type that it holds.
  template <class T>
  MatrixView<T> as() const {
    return {static_cast<T*>(const_cast<void*>(data())), rows(), cols(), row_stride(), col_stride()};
  }

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): a part of an output is an output
  OutputView transposed() const { return OutputView(InputView::transposed()); }
  OutputView block(Index row, Index col, Index height, Index width) const {
    return OutputView(InputView::block(row, col, height, width));
  }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

 private:
  explicit OutputView(InputView view) : InputView(view) {}
};

// The linear part of the epilogue from some element of C on, as plain values for an inner loop.
struct OutputCorner {
  float* c = nullptr;
  Index row_stride = 0;
  Index col_stride = 1;
  const float* bias = nullptr;
  float alpha = 1;
  float beta = 0;
  bool adds_c = false;
};

struct Output {
  OutputView c;
  Epilogue epilogue;

  bool keeps_pre_activation() const { return epilogue.pre_activation.data != nullptr; }
  bool reads_pre_activation() const { return epilogue.activation >= Activation::gelu_backward; }
  bool is_linear() const { return epilogue.activation == Activation::none && !keeps_pre_activation(); }

  Output block(Index row, Index col, Index height, Index width) const {
    Output part{c.block(row, col, height, width), epilogue};
    if (!epilogue.bias.empty()) part.epilogue.bias = epilogue.bias.subspan(col, width);
    if (keeps_pre_activation())
      part.epilogue.pre_activation = epilogue.pre_activation.block(row, col, height, width);
    return part;
  }

  InputView bias() const { return row_major(epilogue.bias.data(), 1, std::ssize(epilogue.bias)); }

  // Of an f32 C.
  OutputCorner corner(Index row, Index col) const {
    const float* const bias = epilogue.bias.empty() ? nullptr : &epilogue.bias[col];
    return {&c.as<float>()(row, col), c.row_stride(), c.col_stride(),    bias,
            epilogue.alpha,           epilogue.beta,  epilogue.beta != 0};
  }
};

// Applies the epilogue to row-major `sums`, which belong at (row, col) of C.
using Finish = void (*)(MatrixView<const float> sums, Index row, Index col, const Output& output);

Finish finish_for(CpuTarget target);

}  // namespace xdna_gemm
