#include "train/tensors.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <ranges>

namespace finetune {
namespace {

std::vector<Index> shape_of(const NamedTensor& tensor) {
  const InputView view = tensor.values.view();
  if (tensor.is_vector) return {view.cols()};
  return {view.rows(), view.cols()};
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

// Without what wraps the model: GPT2LMHeadModel, torch.compile and DistributedDataParallel each add a part.
std::string plain_name(std::string_view name) {
  std::string plain;
  for (const auto letters : std::views::split(name, '.')) {
    const std::string_view part(letters.begin(), letters.end());
    if (part != "transformer" && part != "_orig_mod" && part != "module")
      plain.append(plain.empty() ? "" : ".").append(part);
  }
  return plain;
}

}  // namespace

StoredTensors::StoredTensors(const std::vector<std::filesystem::path>& paths)
    : files_(paths.begin(), paths.end()) {
  for (const xdna_gemm::SafetensorsReader& file : files_) {
    for (const xdna_gemm::TensorInfo& tensor : file.tensors()) {
      const std::string name = plain_name(tensor.name);
      // Old checkpoints hold these, which are computed and not learned.
      if (name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
          name.ends_with(".rotary_emb.inv_freq"))
        continue;
      if (!unread.try_emplace(name, Entry{&file, &tensor}).second) {
        fail(ErrorCode::bad_file, "{} holds a second copy of tensor {:.80}", file.path().string(), name);
      }
    }
  }
}

bool StoredTensors::has(std::string_view name) const { return unread.contains(plain_name(name)); }

void StoredTensors::read_all(Parameters& parameters, const std::filesystem::path& config_file) {
  for (const NamedTensor& tensor : parameters.tensors()) {
    const auto stored = unread.extract(plain_name(tensor.name));
    if (!stored) {
      fail(ErrorCode::bad_file, "the weights in {} lack tensor {}, which {} implies",
           config_file.parent_path().string(), tensor.name, config_file.filename().string());
    }
    read_tensor(*stored.mapped().file, stored.mapped().tensor->name, tensor);
  }
  if (unread.empty()) return;
  const Entry& extra = unread.begin()->second;
  fail(ErrorCode::bad_file, "{} has tensor {:.120}, for which {} leaves no place in a {}-layer {}",
       extra.file->path().string(), extra.tensor->name, config_file.filename().string(),
       parameters.config().layers, parameters.config().type());
}

void read_tensor(const xdna_gemm::SafetensorsReader& file, const std::string& name,
                 const NamedTensor& tensor) {
  const xdna_gemm::TensorInfo* const found = file.find(name);
  if (found != nullptr && found->shape != shape_of(tensor)) {
    fail(ErrorCode::bad_file, "tensor {} in {} has the shape {}, but config.json implies {}", name,
         file.path().string(), found->shape, shape_of(tensor));
  }
  const Weight& values = tensor.values;
  if (values.view().col_stride() == 1) {
    if (!values.is_narrow()) return file.read(name, storage_of(values.wide));
    if (found != nullptr && found->dtype == "BF16") return file.read_bf16(name, storage_of(values.narrow));
  }
  Matrix<float> stored(values.view().rows(), values.view().cols());
  file.read(name, stored.values());
  if (values.is_narrow()) return copy_in_blocks(stored, values.narrow, xdna_gemm::to_bf16);
  copy_in_blocks(stored, values.wide, std::identity());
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
    const MatrixView<float> values = tensor.values.wide;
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
