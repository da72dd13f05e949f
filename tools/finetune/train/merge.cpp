#include "train/merge.hpp"

#include <cmath>

#include "xdna_gemm/context.hpp"

namespace finetune {

AdapterMerger::AdapterMerger(const Parameters& adapter)
    : adapter_(adapter),
      lora_(adapter.layout().lora.value_or(Lora{})),
      f32_({.design = {.format = xdna_gemm::Format::f32}}) {}

void AdapterMerger::merge(std::string_view module, MatrixView<float> weight) {
  for (const Linear& layer : adapter_.linears) {
    for (const Module& adapted : layer.modules) {
      if (adapted.name != module || adapted.lora_a.empty()) continue;
      Matrix<float> change(adapted.lora_b.rows, adapted.lora_a.cols);
      f32_.gemm(adapted.lora_b, adapted.lora_a, change, {.alpha = lora_.scale()});
      for (float* value = weight.data; const float step : change.values()) {
        const float merged = *value++ += step;
        change_squares_ += std::pow(step, 2);
        error_squares_ += std::pow(to_float(xdna_gemm::to_bf16(merged)) - merged, 2);
      }
    }
  }
  if (module != Parameters::head_module(adapter_.config())) return;
  for (Index i = 0; const Token token : lora_.tokens)
    std::copy_n(&adapter_.token_rows(i++, 0), weight.cols, &weight(token, 0));
}

double AdapterMerger::bf16_error() const {
  return change_squares_ > 0 ? std::sqrt(error_squares_ / change_squares_) : 0;
}

double merge_adapter(const Parameters& adapter, Parameters& weights) {
  AdapterMerger merger(adapter);
  for (const Linear& layer : std::span(weights.linears).first(weights.head.id)) {
    const MatrixView<float> stacked = layer.weight.wide;
    for (const Module& module : layer.modules)
      merger.merge(module.name,
                   xdna_gemm::row_major(&stacked(module.rows.begin, 0), module.rows.size(), stacked.cols));
  }
  merger.merge(Parameters::head_module(weights.config()), weights.head.weight.wide);
  return merger.bf16_error();
}

}  // namespace finetune
