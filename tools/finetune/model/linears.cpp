#include "model/linears.hpp"

#include <algorithm>

#include "model/loops.hpp"
#include "model/rows.hpp"

namespace finetune {

namespace {

std::vector<Module> adapted_modules(const Parameters& parameters, const Linear& layer) {
  std::vector<Module> adapted = parameters.linears[layer.id].modules;
  std::erase_if(adapted, [](const Module& module) { return module.lora_a.empty(); });
  return adapted;
}

}  // namespace

Linears::Linears(const Parameters& weights, const Parameters* adapter, const Backends& backends,
                 Profile& profile)
    : is_frozen_(adapter != nullptr),
      adapter_scale_(adapter != nullptr ? adapter->layout().lora.value_or(Lora{}).scale() : 0),
      f32_(cpu_context(backends.main, xdna_gemm::Format::f32, backends.main.threads())),
      profile_(profile) {
  for (const Linear& layer : weights.linears)
    states_.push_back(
        {products_of(layer, backends), adapted_modules(is_frozen_ ? *adapter : weights, layer)});
}

std::vector<Linears::Product> Linears::products_of(const Linear& layer, const Backends& backends) {
  std::vector<Product> products;
  const xdna_gemm::Context* latest = nullptr;
  for (const Module& module : layer.modules) {
    const xdna_gemm::Context& context = backends.of(module.name);
    if (std::exchange(latest, &context) != &context) products.push_back({context, module.rows});
    products.back().rows.end = module.rows.end;
  }
  const InputView whole = layer.weight.view();
  for (Product& product : products) {
    product.weight = whole.block(product.rows.begin, 0, product.rows.size(), whole.cols());
    product.packed = layer.weight.packed;
  }
  return products;
}

void Linears::pack_weights() {
  for (State& state : states_) {
    for (Product& product : state.products) {
      if (product.packed.rows() > 0) continue;
      product.packed = product.context.pack(product.weight);
      product.weight = product.packed.view();
    }
  }
}

void Linears::keep_weights() {
  for (State& state : states_) {
    for (Product& product : state.products) {
      if (product.packed.rows() == 0) product.kept = product.context.keep(product.weight);
    }
  }
}

void Linears::forward(MatrixView<const float> x, const Linear& layer, MatrixView<float> y,
                      xdna_gemm::Epilogue epilogue) {
  State& state = states_[layer.id];
  // The adapters go first, so that the epilogue's activation sees the sum.
  if (!state.adapters.empty()) {
    profile_.time(Phase::adapters, [&] {
      if (std::exchange(epilogue.beta, 1.0F) == 0)
        parallel_for(y.rows, f32_.threads(), [&](Index row) { std::ranges::fill(row_of(y, row), 0.0F); });
      adapters_forward(x, state, y);
    });
  }
  profile_.time(Phase::gemm_forward, [&] {
    for (const Product& product : state.products) {
      if (!layer.bias.empty()) epilogue.bias = layer.bias.subspan(product.rows.begin, product.rows.size());
      product.context.gemm(x, product.weight.transposed(), columns_of(y, product.rows), epilogue);
    }
  });
}

void Linears::adapters_forward(MatrixView<const float> x, State& state, MatrixView<float> y) {
  const Index rank = state.adapters.front().lora_a.rows;
  const MatrixView<float> lows = state.low.resize(x.rows, std::ssize(state.adapters) * rank);
  for (Index i = 0; const Module& adapter : state.adapters) {
    const MatrixView<float> low = lows.block(0, rank * i++, x.rows, rank);
    f32_.gemm(x, adapter.lora_a.transposed(), low, {.alpha = adapter_scale_});
    f32_.gemm(low, adapter.lora_b.transposed(), columns_of(y, adapter.rows), {.beta = 1});
  }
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
  if (!is_frozen_) add_weight_gradients(x, layer, dy, gradient_beta);
  profile_.time(Phase::gemm_dx, [&] {
    for (const Product& product : state.products)
      product.context.gemm(columns_of(dy, product.rows), product.weight, dx,
                           {.beta = std::exchange(beta, 1.0F)});
  });
  if (!state.adapters.empty())
    profile_.time(Phase::adapters, [&] { adapters_backward(x, layer, dy, dx, gradient_beta); });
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
    for (const Product& product : states_[layer.id].products) {
      in_flight_->push_back(product.context.submit(columns_of(dy, product.rows).transposed(), x,
                                                   rows_of(gradient.weight.wide, product.rows),
                                                   {.beta = beta}));
    }
  });
}

void Linears::adapters_backward(MatrixView<const float> x, const Linear& layer, MatrixView<const float> dy,
                                MatrixView<float> dx, float gradient_beta) {
  const State& state = states_[layer.id];
  const Index rank = state.adapters.front().lora_a.rows;
  const MatrixView<float> d_low = d_low_.resize(x.rows, rank);
  for (Index i = 0; const Module& gradient : adapted_modules(*gradients_, layer)) {
    const Module& adapter = state.adapters[i];
    const MatrixView<float> low = state.low.view().block(0, rank * i++, x.rows, rank);
    const MatrixView<const float> own_dy = columns_of(dy, adapter.rows);
    f32_.gemm(own_dy, adapter.lora_b, d_low, {.alpha = adapter_scale_});
    f32_.gemm(own_dy.transposed(), low, gradient.lora_b, {.beta = gradient_beta});
    f32_.gemm(d_low.transposed(), x, gradient.lora_a, {.beta = gradient_beta});
    f32_.gemm(d_low, adapter.lora_a, dx, {.beta = 1});
  }
}

}  // namespace finetune
