#include "train/tensors.hpp"

#include <fmt/ranges.h>

#include <algorithm>

namespace gpt2 {
namespace {

std::vector<Index> shape_of(const NamedTensor& tensor) {
  if (tensor.is_vector) return {tensor.view.cols};
  return {tensor.view.rows, tensor.view.cols};
}

// A parameter is dense, by rows or by columns.
bool is_row_major(MatrixView<float> view) { return view.col_stride == 1; }
std::span<float> storage_of(MatrixView<float> view) {
  return {view.data, static_cast<std::size_t>(view.rows * view.cols)};
}

// Squares one cache line wide, so that a transposition uses all of each line that it touches.
void copy_in_blocks(MatrixView<const float> from, MatrixView<float> to) {
  constexpr Index side = 16;
  for (Index top = 0; top < from.rows; top += side) {
    for (Index left = 0; left < from.cols; left += side) {
      const Index bottom = std::min(top + side, from.rows);
      const Index right = std::min(left + side, from.cols);
      for (Index row = top; row < bottom; ++row) {
        for (Index col = left; col < right; ++col) to(row, col) = from(row, col);
      }
    }
  }
}

}  // namespace

void read_tensor(const xdna_gemm::SafetensorsReader& file, const std::string& name,
                 const NamedTensor& tensor) {
  const xdna_gemm::TensorInfo* const found = file.find(name);
  if (found != nullptr && found->shape != shape_of(tensor)) {
    fail(ErrorCode::bad_file, "tensor {} in {} has the shape {}, but config.json implies {}", name,
         file.path().string(), found->shape, shape_of(tensor));
  }
  if (is_row_major(tensor.view)) {
    file.read(name, storage_of(tensor.view));
  } else {
    Matrix<float> stored(tensor.view.rows, tensor.view.cols);
    file.read(name, stored.values());
    copy_in_blocks(stored, tensor.view);
  }
}

void declare_tensors(const Parameters& parameters, const std::string& prefix,
                     std::vector<xdna_gemm::TensorInfo>& declared) {
  for (const NamedTensor& tensor : parameters.tensors()) {
    declared.push_back({prefix + tensor.name, shape_of(tensor)});
  }
}

void write_tensors(const Parameters& parameters, const std::string& prefix,
                   xdna_gemm::SafetensorsWriter& file) {
  for (const NamedTensor& tensor : parameters.tensors()) {
    if (is_row_major(tensor.view)) {
      file.write(prefix + tensor.name, storage_of(tensor.view));
    } else {
      Matrix<float> stored(tensor.view.rows, tensor.view.cols);
      copy_in_blocks(tensor.view, stored);
      file.write(prefix + tensor.name, stored.values());
    }
  }
}

}  // namespace gpt2
