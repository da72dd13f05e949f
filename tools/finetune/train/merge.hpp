// Folding an adapter into its model's weights.
#pragma once

#include "model/parameters.hpp"

namespace finetune {

// In f32, a matrix at a time.
class AdapterMerger {
 public:
  explicit AdapterMerger(const Parameters& adapter);

  // `weight` is the module's, dense and [out, in]. The head's module is Parameters::head_module().
  void merge(std::string_view module, MatrixView<float> weight);

  // What rounding the adapted weights to bf16 would cost: the norm of that error, over the norm of the
  // change.
  double bf16_error() const;

 private:
  const Parameters& adapter_;
  Lora lora_;
  xdna_gemm::Context f32_;
  double change_squares_ = 0;
  double error_squares_ = 0;
};

// Into all of a model. Returns the bf16_error().
double merge_adapter(const Parameters& adapter, Parameters& weights);

}  // namespace finetune
