// A simulated NPU that computes nothing and uses no core. Each launch ends after the cost model's time,
// divided by `speed`, and its syncs really flush the cache.
#pragma once

#include <chrono>
#include <deque>
#include <thread>

#include "backends/staged/idle_driver.hpp"
#include "backends/staged/staged_engine.hpp"
#include "xdna_gemm/cost.hpp"

namespace xdna_gemm::bench {

class ModelledPace final : public staged::Pace {
 public:
  ModelledPace(const Design& design, const double& speed) : design_(design), speed_(speed) {}

  void start(Shape launch) override {
    const std::chrono::duration<double> length(estimate_launch(launch, design_).seconds / speed_);
    const Clock::time_point begin =
        std::max(Clock::now(), ends_.empty() ? Clock::time_point() : ends_.back());
    ends_.push_back(begin + std::chrono::duration_cast<Clock::duration>(length));
  }

  void wait() override {
    std::this_thread::sleep_until(ends_.front());
    ends_.pop_front();
  }

 private:
  using Clock = std::chrono::steady_clock;

  Design design_;
  const double& speed_;
  std::deque<Clock::time_point> ends_;
};

// `speed` must outlive the engine, and may change between products.
inline std::shared_ptr<detail::Engine> timed_npu(detail::Settings settings, const double& speed) {
  settings.backend = Backend::sim;  // callers treat `cpu` as having no NPU
  return staged::make_engine(
      settings, staged::make_idle_driver(std::make_shared<ModelledPace>(settings.design, speed)));
}

}  // namespace xdna_gemm::bench
