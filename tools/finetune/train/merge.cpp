#include "train/merge.hpp"

#include <cmath>

#include "xdna_gemm/context.hpp"

namespace finetune {

double merge_adapter(const Parameters& adapter, Parameters& weights) {
  const xdna_gemm::Context f32({.design = {.format = xdna_gemm::Format::f32}});
  const Lora lora = adapter.layout().lora.value_or(Lora{});
  double change_squares = 0;
  double error_squares = 0;
  for (const Linear& layer : adapter.linears) {
    for (const Module& module : layer.modules) {
      if (module.lora_a.empty()) continue;
      Matrix<float> change(module.lora_b.rows, module.lora_a.cols);
      f32.gemm(module.lora_b, module.lora_a, change, {.alpha = lora.scale()});
      float* weight = &weights.linears[layer.id].weight.wide(module.rows.begin, 0);
      for (const float step : change.values()) {
        const float merged = *weight++ += step;
        change_squares += std::pow(step, 2);
        error_squares += std::pow(to_float(xdna_gemm::to_bf16(merged)) - merged, 2);
      }
    }
  }
  for (Index i = 0; const Token token : lora.tokens)
    std::copy_n(&adapter.token_rows(i++, 0), adapter.token_rows.cols, &weights.head.weight.wide(token, 0));
  return change_squares > 0 ? std::sqrt(error_squares / change_squares) : 0;
}

}  // namespace finetune
