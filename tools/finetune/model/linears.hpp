// A model's linear layers, forwards and back, each with its adapter if it has one. A weight's products run on
// its backend, and an adapter's thin ones in f32 on the CPU.
#pragma once

#include <vector>

#include "model/activation.hpp"
#include "model/adapter_products.hpp"
#include "model/backends.hpp"
#include "model/parameters.hpp"
#include "model/profile.hpp"

namespace finetune {

class Linears {
 public:
  // `adapter` may be null. With one, the weights are frozen.
  Linears(const Parameters& weights, const Parameters* adapter, const Backends& backends, Profile& profile);

  // The weights may then change only as `changes` says. With none the CPU copies them too, which repays
  // passes of a few rows, but would double a frozen model's memory for one short batch.
  void keep_weights(xdna_gemm::Changes changes);

  // The layer's bias joins the epilogue.
  void forward(MatrixView<const float> x, const Linear& layer, MatrixView<float> y,
               xdna_gemm::Epilogue epilogue = {});

  // The weights' gradients, which nothing needs until the pass has ended.
  using InFlight = std::vector<xdna_gemm::Pending>;

  // A layer's first backward() from now on replaces its matrices' gradients, unless they accumulate. Those of
  // biases are always added to.
  void begin_backward(Parameters& gradients, bool accumulate, InFlight& in_flight);

  // dx = dy W + beta dx. It follows the layer's latest forward().
  void backward(MatrixView<const float> x, const Linear& layer, MatrixView<const float> dy,
                MatrixView<float> dx, float beta = 0);

 private:
  // The rows of a weight that one context multiplies: all of them, unless its modules' formats differ.
  struct Product {
    xdna_gemm::Context context;
    Stretch rows;
    InputView weight;
    xdna_gemm::KeptMatrix kept;
  };

  struct State {
    std::vector<Product> products;
    std::vector<Module> adapters;
    Activation low;           // [tokens, adapters x rank]: each one's x A^T, scaled
    float gradient_beta = 0;  // 1 once there is something to add to
  };

  static std::vector<Product> products_of(const Linear& layer, const Backends& backends);
  void add_weight_gradients(MatrixView<const float> x, const Linear& layer, MatrixView<const float> dy,
                            float beta);

  bool is_frozen_;
  int threads_;
  AdapterProducts adapter_products_;
  Profile& profile_;
  std::vector<State> states_;  // by id
  Parameters* gradients_ = nullptr;
  InFlight* in_flight_ = nullptr;
};

}  // namespace finetune
