// How fast this machine's two sides are, from one product that both run a few times.
#pragma once

#include "backends/shared/split.hpp"
#include "src/front/engine.hpp"
#include "xdna_gemm/workload.hpp"

namespace xdna_gemm::shared {

// By the cost model, for the launches that these settings give the shape.
double modelled_npu_seconds(Shape shape, const detail::Settings& settings);

class Rates {
 public:
  Rates(detail::Engine& npu, detail::Engine& cpu, Shape probe_shape, Pass pass, int runs);

  // For a driver that takes no time: the NPU's is then the cost model's, over `speed`.
  void assume_npu_speed(double speed) { npu_over_model_ = 1 / speed; }

  // For weights that are converted only once.
  void assume_b_is_kept() { stages_b_ = false; }

  Costs costs_of(Shape shape) const;

 private:
  const detail::Settings& settings_;
  double cpu_seconds_per_flop_;
  double host_seconds_per_flop_;  // on `exact`, which the CPU computes
  double seconds_per_input_;      // element staged
  double seconds_per_output_;     // element finished
  double npu_over_model_;
  bool stages_b_ = true;
};

}  // namespace xdna_gemm::shared
