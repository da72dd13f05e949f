#include "gemm/validate_weights.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "support/fail.hpp"

namespace xdna_gemm::cli {
namespace {

namespace fs = std::filesystem;

std::string weight_name(const ModelDescription& model, const BlockDescription& block,
                        const ModuleDescription& module) {
  return model.tensor_name(block.name + "." + module.name);
}

// Its embedding gives the widths, and its blocks are counted.
std::optional<ModelDescription> gpt2_held_by(const StoredTensors& tensors) {
  const ModelDescription deepest = describe_gpt2({.layers = max_model_layers});
  const auto embedding = tensors.unread().find(deepest.tensor_name(deepest.token_embedding));
  if (embedding == tensors.unread().end()) return std::nullopt;
  const std::vector<Index>& shape = embedding->second.tensor->shape;
  if (shape.size() != 2) return std::nullopt;
  const auto absent = std::ranges::find_if_not(deepest.blocks, [&](const BlockDescription& block) {
    return tensors.has(weight_name(deepest, block, block.qkv.modules.front()));
  });
  return describe_gpt2({.layers = std::max<Index>(1, absent - deepest.blocks.begin()),
                        .channels = shape[1],
                        .vocabulary = shape[0]});
}

void read_finite(const StoredTensors::Entry& part, std::span<float> values) {
  part.file->read(part.tensor->name, values);
  if (std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return;
  fail(ErrorCode::bad_file, "{} in {} holds NaN or infinity: use a checkpoint from before the run diverged",
       part.tensor->name, part.file->path().string());
}

}  // namespace

std::string StoredWeight::name() const {
  std::string names;
  for (const auto& part : parts) names.append(names.empty() ? "" : " + ").append(part.tensor->name);
  return names;
}

StoredOperand StoredWeight::read(Pass pass) const {
  StoredOperand b{transposed ? Matrix<float>(in, out) : Matrix<float>(out, in),
                  transposed == (pass == Pass::dx)};
  Index first = 0;  // of the part's outputs
  for (const StoredTensors::Entry& part : parts) {
    const Index outputs = part.tensor->element_count() / in;
    if (transposed) {
      Matrix<float> values(in, outputs);
      read_finite(part, values.values());
      for (Index row = 0; row < in; ++row) std::copy_n(&values(row, 0), outputs, &b.stored(row, first));
    } else {
      read_finite(part, b.stored.values().subspan(first * in, outputs * in));
    }
    first += outputs;
  }
  return b;
}

bool holds_weights(const fs::path& path) {
  const auto is_safetensors = [](const fs::path& file) { return file.extension() == ".safetensors"; };
  if (!fs::is_directory(path)) return is_safetensors(path);
  return std::ranges::any_of(fs::directory_iterator(path), is_safetensors);
}

ModelWeights::ModelWeights(const fs::path& path) : path_(path), tensors_(path) {
  const bool is_folder = fs::is_directory(path);
  const fs::path config = (is_folder ? path : path.parent_path()) / "config.json";
  // A file that is named alone need not belong to the config beside it.
  const auto gpt2 = is_folder && fs::exists(config) ? std::nullopt : gpt2_held_by(tensors_);
  if (gpt2) {
    model_ = *gpt2;
    take_weights(fmt::format("a GPT-2 of {} channels", model_.channels));
    return;
  }
  if (!fs::exists(config)) {
    fail(ErrorCode::bad_file, "{} is not a GPT-2 from Transformers, so it needs its config: {} is missing",
         path.string(), config.string());
  }
  model_ = read_model_config(config);
  take_weights(fmt::format("the model of {}", config.string()));
  check_none_is_left();
}

void ModelWeights::take_weights(const std::string& source) {
  const bool transposed = model_.stores_transposed;
  for (const BlockDescription& block : model_.blocks) {
    for (const Layer layer : block_layers) {
      const LinearDescription& linear = block.linear(layer);
      StoredWeight& weight = weights_.emplace_back(StoredWeight{layer, linear.in, linear.out(), transposed});
      for (const ModuleDescription& module : linear.modules) {
        std::vector shape{module.out, linear.in};
        if (transposed) std::ranges::reverse(shape);
        weight.parts.push_back(take(weight_name(model_, block, module), shape, source));
      }
    }
  }
  const std::string head = model_.tensor_name(head_name);
  const std::string embedding = model_.tensor_name(model_.token_embedding);
  if (model_.ties_head) tensors_.tie(head, embedding);
  weights_.push_back(
      {.layer = Layer::logits,
       .in = model_.channels,
       .out = model_.padded_vocabulary,
       .parts = {take(model_.ties_head ? embedding : head, {model_.vocabulary, model_.channels}, source)}});
}

StoredTensors::Entry ModelWeights::take(const std::string& name, const std::vector<Index>& shape,
                                        std::string_view source) {
  const std::optional<StoredTensors::Entry> stored = tensors_.take_if_there(name);
  if (!stored) fail(ErrorCode::bad_file, "{} has no matrix {}, which {} needs", path_.string(), name, source);
  if (stored->tensor->shape != shape) {
    fail(ErrorCode::bad_file, "{} in {} is {}, but {} has {}", name, stored->file->path().string(),
         fmt::join(stored->tensor->shape, "x"), source, fmt::join(shape, "x"));
  }
  return *stored;
}

// A config with too few layers would leave matrices unchecked.
void ModelWeights::check_none_is_left() {
  for (const std::string& table : {model_.token_embedding, model_.position_embedding})
    tensors_.take_if_there(model_.tensor_name(table));
  for (const auto& [name, left] : tensors_.unread()) {
    if (left.tensor->shape.size() != 2) continue;
    fail(ErrorCode::bad_file, "{} has the matrix {:.120}, for which config.json leaves no place",
         left.file->path().string(), left.tensor->name);
  }
}

std::vector<StoredWeight> ModelWeights::used_by(Shape shape, const ProductRole& role) const {
  if (role.pass == Pass::dw) return {};
  if (role.pass == Pass::dx) std::swap(shape.k, shape.n);
  std::vector<StoredWeight> used;
  std::ranges::copy_if(weights_, std::back_inserter(used), [&](const StoredWeight& weight) {
    return weight.layer == role.layer && weight.in == shape.k && weight.out == shape.n;
  });
  return used;
}

}  // namespace xdna_gemm::cli
