#include "train/tensors.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>

#include "xdna_gemm/pack.hpp"

namespace finetune {
namespace {

std::vector<Index> shape_of(const NamedTensor& tensor) {
  if (tensor.is_vector) return {tensor.values.cols};
  return {tensor.values.rows, tensor.values.cols};
}

void check_shape(const xdna_gemm::SafetensorsReader& file, const std::string& name,
                 const NamedTensor& tensor) {
  const xdna_gemm::TensorInfo* const found = file.find(name);
  if (found == nullptr || found->shape == shape_of(tensor)) return;
  fail(ErrorCode::bad_file, "tensor {} in {} has the shape {}, but config.json implies {}", name,
       file.path().string(), found->shape, shape_of(tensor));
}

// A parameter is dense, by rows or by columns.
template <class T>
std::span<T> storage_of(MatrixView<T> view) {
  return {view.data, static_cast<std::size_t>(view.rows * view.cols)};
}

// Squares one cache line wide, so that a transposition uses all of each line that it touches.
template <class T, class Convert>
void copy_in_blocks(MatrixView<const float> from, MatrixView<T> to, Convert convert) {
  constexpr Index side = 16;
  for (Index top = 0; top < from.rows; top += side) {
    for (Index left = 0; left < from.cols; left += side) {
      const Index bottom = std::min(top + side, from.rows);
      const Index right = std::min(left + side, from.cols);
      for (Index row = top; row < bottom; ++row) {
        for (Index col = left; col < right; ++col) to(row, col) = convert(from(row, col));
      }
    }
  }
}

}  // namespace

void read_all(StoredTensors& stored, Parameters& parameters, const std::filesystem::path& config_file) {
  for (const NamedTensor& tensor : parameters.tensors()) {
    const StoredTensors::Entry entry = stored.take(tensor.name, config_file);
    read_tensor(*entry.file, entry.tensor->name, tensor);
  }
  check_none_left(stored, parameters.config(), config_file);
}

void check_none_left(const StoredTensors& stored, const Config& config,
                     const std::filesystem::path& config_file) {
  if (stored.unread().empty()) return;
  const StoredTensors::Entry& extra = stored.unread().begin()->second;
  fail(ErrorCode::bad_file, "{} has tensor {:.120}, for which {} leaves no place in a {}-layer {}",
       extra.file->path().string(), extra.tensor->name, config_file.filename().string(), config.layers(),
       config.type);
}

void check_tied(const StoredTensors::Entry& head, const Weight& held, const Config& config) {
  Matrix<float> values(config.vocabulary, config.channels);
  read_tensor(*head.file, head.tensor->name, {.values = values});
  const std::span<const float> stored = values.values();
  const auto rounds_to = [](float value, Bf16 packed) {
    return to_float(xdna_gemm::to_bf16(value)) == to_float(xdna_gemm::to_bf16(to_float(packed)));
  };
  if (held.is_packed() ? std::equal(stored.begin(), stored.end(), held.packed_values(), rounds_to)
                       : std::equal(stored.begin(), stored.end(), held.wide.data))
    return;
  fail(ErrorCode::bad_file, "{} has an lm_head.weight that differs from {}, but config.json ties them",
       head.file->path().string(), Parameters::embedding_name(config));
}

void read_tensor(const xdna_gemm::SafetensorsReader& file, const std::string& name,
                 const NamedTensor& tensor) {
  check_shape(file, name, tensor);
  if (tensor.values.col_stride == 1) return file.read(name, storage_of(tensor.values));
  Matrix<float> stored(tensor.values.rows, tensor.values.cols);
  file.read(name, stored.values());
  copy_in_blocks(stored, tensor.values, std::identity());
}

bool is_stored_as_packed(const StoredTensors::Entry& stored, const NamedTensor& tensor) {
  check_shape(*stored.file, stored.tensor->name, tensor);
  return tensor.values.col_stride == 1 && stored.tensor->dtype == "BF16";
}

void read_rounded(const StoredTensors::Entry& stored, const NamedTensor& tensor, Bf16* rounded,
                  xdna_gemm::Buffer& scratch) {
  const MatrixView<float> shape = tensor.values;
  const auto wide =
      xdna_gemm::row_major(scratch.reserve<float>(shape.rows * shape.cols), shape.rows, shape.cols);
  stored.file->read(stored.tensor->name, storage_of(wide));
  xdna_gemm::pack_padded(wide, {rounded, shape.rows, shape.cols, shape.row_stride, shape.col_stride});
}

void declare_tensors(const Parameters& parameters, const std::string& prefix,
                     std::vector<xdna_gemm::TensorInfo>& declared, xdna_gemm::ElementType type) {
  for (const NamedTensor& tensor : parameters.tensors()) {
    declared.push_back(
        {prefix + tensor.name, shape_of(tensor), type == xdna_gemm::ElementType::f32 ? "F32" : "BF16"});
  }
}

void write_tensors(const Parameters& parameters, const std::string& prefix,
                   xdna_gemm::SafetensorsWriter& file, xdna_gemm::ElementType type) {
  for (const NamedTensor& tensor : parameters.tensors()) {
    const MatrixView<float> values = tensor.values;
    if (type == xdna_gemm::ElementType::bf16) {
      Matrix<Bf16> stored(values.rows, values.cols);
      copy_in_blocks(values, stored.view(), xdna_gemm::to_bf16);
      file.write_bf16(prefix + tensor.name, stored.values());
    } else if (values.col_stride == 1) {
      file.write(prefix + tensor.name, storage_of(values));
    } else {
      Matrix<float> stored(values.rows, values.cols);
      copy_in_blocks(values, stored.view(), std::identity());
      file.write(prefix + tensor.name, stored.values());
    }
  }
}

}  // namespace finetune
