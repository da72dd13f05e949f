#include "model/linears.hpp"

#include <algorithm>

#include "model/loops.hpp"
#include "model/rows.hpp"

namespace finetune {

Linears::Linears(const Parameters& weights, const Parameters* adapter, const Backends& backends,
                 Profile& profile)
    : adapter_(adapter),
      adapter_scale_(adapter != nullptr ? adapter->layout().lora.value_or(Lora{}).scale() : 0),
      f32_(cpu_context(backends.main, xdna_gemm::Format::f32, backends.main.threads())),
      profile_(profile) {
  for (const Linear& layer : weights.linears) states_.push_back({backends.of(layer.name), layer.weight});
}

void Linears::pack_weights() {
  for (State& state : states_) {
    if (!state.weight.is_packed()) state.weight.packed = state.context.pack(state.weight.wide);
  }
}

void Linears::keep_weights() {
  for (State& state : states_) {
    if (!state.weight.is_packed()) state.kept = state.context.keep(state.weight.wide);
  }
}

const Linear* Linears::adapter_of(const Linear& layer) const {
  return adapter_ != nullptr && !adapter_->linears[layer.id].lora_a.empty() ? &adapter_->linears[layer.id]
                                                                            : nullptr;
}

void Linears::forward(MatrixView<const float> x, const Linear& layer, MatrixView<float> y,
                      xdna_gemm::Epilogue epilogue) {
  State& state = states_[layer.id];
  // The adapter goes first, so that the epilogue's activation sees the sum.
  if (const Linear* const adapter = adapter_of(layer)) {
    profile_.time(Phase::adapters, [&] {
      f32_.gemm(x, adapter->lora_a.transposed(), state.low.resize(x.rows, adapter->lora_a.rows),
                {.alpha = adapter_scale_});
      f32_.gemm(state.low.view(), adapter->lora_b.transposed(), y,
                {.beta = std::exchange(epilogue.beta, 1.0F)});
    });
  }
  epilogue.bias = layer.bias;
  profile_.time(Phase::gemm_forward,
                [&] { state.context.gemm(x, state.weight.view().transposed(), y, epilogue); });
}

void Linears::begin_backward(Parameters& gradients, bool accumulate, InFlight& in_flight) {
  in_flight_ = &in_flight;
  gradients_ = &gradients;
  for (State& state : states_) state.gradient_beta = accumulate ? 1 : 0;
}

void Linears::backward(MatrixView<const float> x, const Linear& layer, MatrixView<const float> dy,
                       MatrixView<float> dx, float beta) {
  State& state = states_[layer.id];
  const float gradient_beta = std::exchange(state.gradient_beta, 1.0F);
  if (adapter_ == nullptr) add_weight_gradients(x, layer, dy, gradient_beta);
  profile_.time(Phase::gemm_dx, [&] { state.context.gemm(dy, state.weight.view(), dx, {.beta = beta}); });
  if (const Linear* const adapter = adapter_of(layer))
    profile_.time(Phase::adapters, [&] { adapter_backward(x, *adapter, dy, dx, gradient_beta); });
}

void Linears::add_weight_gradients(MatrixView<const float> x, const Linear& layer, MatrixView<const float> dy,
                                   float beta) {
  const Linear& gradient = gradients_->linears[layer.id];
  if (!gradient.bias.empty()) {
    profile_.time(Phase::elementwise, [&] {
      for_column_bands(dy.rows, dy.cols, f32_.threads(),
                       [&](Index row, auto band) { rows::add(band(row_of(dy, row)), band(gradient.bias)); });
    });
  }
  profile_.time(Phase::gemm_dw, [&] {
    in_flight_->push_back(
        states_[layer.id].context.submit(dy.transposed(), x, gradient.weight.wide, {.beta = beta}));
  });
}

void Linears::adapter_backward(MatrixView<const float> x, const Linear& adapter, MatrixView<const float> dy,
                               MatrixView<float> dx, float gradient_beta) {
  const Linear& gradient = gradients_->linears[adapter.id];
  const MatrixView<float> d_low = d_low_.resize(x.rows, adapter.lora_a.rows);
  f32_.gemm(dy, adapter.lora_b, d_low, {.alpha = adapter_scale_});
  f32_.gemm(dy.transposed(), states_[adapter.id].low.view(), gradient.lora_b, {.beta = gradient_beta});
  f32_.gemm(d_low.transposed(), x, gradient.lora_a, {.beta = gradient_beta});
  f32_.gemm(d_low, adapter.lora_a, dx, {.beta = 1});
}

}  // namespace finetune
