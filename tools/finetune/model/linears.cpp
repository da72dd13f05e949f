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
      threads_(backends.main.threads()),
      adapter_products_(adapter != nullptr ? adapter->layout().lora.value_or(Lora{}).scale() : 0,
                        backends.main),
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
  }
  return products;
}

void Linears::keep_weights(xdna_gemm::Changes changes) {
  for (State& state : states_) {
    for (Product& product : state.products) {
      const bool copy_would_widen = product.weight.type() == xdna_gemm::ElementType::bf16 &&
                                    product.context.design().format == xdna_gemm::Format::f32;
      if (!copy_would_widen) product.kept = product.context.keep(product.weight, changes);
    }
  }
}

void Linears::forward(MatrixView<const float> x, const Linear& layer, MatrixView<float> y,
                      xdna_gemm::Epilogue epilogue) {
  State& state = states_[layer.id];
  // The adapters go first, so that the epilogue's activation sees the sum.
  if (!state.adapters.empty()) {
    profile_.time(Phase::adapters, [&] {
      adapter_products_.forward(state.adapters, x, state.low, y, std::exchange(epilogue.beta, 1.0F) != 0);
    });
  }
  profile_.time(Phase::gemm_forward, [&] {
    for (const Product& product : state.products) {
      if (!layer.bias.empty()) epilogue.bias = layer.bias.subspan(product.rows.begin, product.rows.size());
      product.context.gemm(x, product.weight.transposed(), columns_of(y, product.rows), epilogue);
    }
  });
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
  if (state.adapters.empty()) return;
  profile_.time(Phase::adapters, [&] {
    adapter_products_.backward(state.adapters, x, state.low.view(), dy, dx,
                               adapted_modules(*gradients_, layer), gradient_beta != 0);
  });
}

void Linears::add_weight_gradients(MatrixView<const float> x, const Linear& layer, MatrixView<const float> dy,
                                   float beta) {
  const Linear& gradient = gradients_->linears[layer.id];
  if (!gradient.bias.empty()) {
    profile_.time(Phase::elementwise, [&] {
      for_column_bands(dy.rows, dy.cols, threads_,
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

}  // namespace finetune
