// A model's stored weights, seen as the B operands of a training step.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "gemm/products.hpp"
#include "support/stored_tensors.hpp"
#include "xdna_gemm/matrix.hpp"

namespace xdna_gemm::cli {

// A matrix as it is stored, and whether the product takes its transpose.
struct StoredOperand {
  Matrix<float> stored;
  bool transposed = false;

  MatrixView<const float> view() const { return transposed ? stored.transposed() : stored.view(); }
};

// One layer's weight, still in its files.
struct StoredWeight {
  Layer layer{};
  Index in = 0;
  Index out = 0;            // with the vocabulary's padding
  bool transposed = false;  // its parts are [in, out]
  std::vector<StoredTensors::Entry> parts = {};

  std::string name() const;

  // B of a forward or dX product: the parts stacked, and then zeros.
  StoredOperand read(Pass pass) const;
};

// Whether a path is a safetensors file, or a folder with weights.
bool holds_weights(const std::filesystem::path& path);

class ModelWeights {
 public:
  // Takes a model's folder, or one safetensors file beside its config.json. GPT-2 needs no config. Throws
  // unless every matrix of the model is there, with its shape.
  explicit ModelWeights(const std::filesystem::path& path);

  const ModelDescription& model() const { return model_; }

  // Those that are B when a product of this shape has this role. dW has none.
  std::vector<StoredWeight> used_by(Shape shape, const ProductRole& role) const;

 private:
  void take_weights(const std::string& source);
  StoredTensors::Entry take(const std::string& name, const std::vector<Index>& shape,
                            std::string_view source);
  void check_none_is_left();

  std::filesystem::path path_;
  StoredTensors tensors_;
  ModelDescription model_;
  std::vector<StoredWeight> weights_;
};

}  // namespace xdna_gemm::cli
