#include "gguf/tensor_source.hpp"

#include <algorithm>

#include "train/adapter.hpp"
#include "train/tensors.hpp"

namespace finetune {
namespace {

Matrix<float> with_halves_interleaved(const Matrix<float>& heads, Index head_rows) {
  Matrix<float> result(heads.rows(), heads.cols());
  for (Index row = 0; row < heads.rows(); ++row) {
    const Index within = row % head_rows;
    std::copy_n(&heads(row - within + within % 2 * head_rows / 2 + within / 2, 0), heads.cols(),
                &result(row, 0));
  }
  return result;
}

}  // namespace

TensorSource::TensorSource(const ModelText& model, std::span<const GgufTensor> tensors)
    : config_(model.config), stored_(model.folder) {
  if (model.adapter) merger_.emplace(adapter_.emplace(load_adapter(*model.adapter, config_, model.folder)));
  if (config_.ties_head)
    tied_head_ = stored_.tie(config_.tensor_name(head_name), Parameters::embedding_name(config_));
  for (const GgufTensor& tensor : tensors) {
    const std::string name = config_.tensor_name(tensor.module, tensor.kind);
    if (tensor.values.empty() && !entries_.contains(name))
      entries_.emplace(name, stored_.take(name, model.folder / config_name));
  }
  check_none_left(stored_, config_, model.folder / config_name);
}

Matrix<float> TensorSource::read(const GgufTensor& tensor) {
  Matrix<float> result(tensor.rows, tensor.cols);
  if (!tensor.values.empty()) {
    std::ranges::transform(tensor.values, result.values().begin(),
                           [](double value) { return static_cast<float>(value); });
    return result;
  }
  const auto [file, info] = entries_.at(config_.tensor_name(tensor.module, tensor.kind));
  const MatrixView<float> view = result.view();
  const bool is_turned = tensor.is_vector || tensor.is_stored_transposed;
  read_tensor(*file, info->name,
              {.values = is_turned ? view.transposed() : view, .is_vector = tensor.is_vector});
  if (tied_head_ && tensor.module == config_.token_embedding) check_tied(*tied_head_, {view}, config_);
  if (merger_ && !tensor.is_vector) merger_->merge(tensor.module, view);
  for (float& value : result.values()) value = (value + tensor.offset) * tensor.factor;
  if (tensor.interleaved_rows == 0) return result;
  return with_halves_interleaved(result, tensor.interleaved_rows);
}

}  // namespace finetune
