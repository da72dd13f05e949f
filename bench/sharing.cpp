// A GPT-2 step's GEMMs with a simulated NPU, against `cpu` alone and against what forecast() says of them.

#include <algorithm>

#include "backends/shared/rates.hpp"
#include "backends/shared/shared_engine.hpp"
#include "bench/race.hpp"
#include "bench/timed_npu.hpp"
#include "xdna_gemm/forecast.hpp"

namespace xdna_gemm::bench {
namespace {

// As the fine-tuner makes them: dW is submitted, replaces the old gradient, and is awaited at the end.
void run_step(detail::Engine& engine, std::span<const Call> calls) {
  std::vector<std::shared_ptr<detail::InFlight>> gradients;
  for (const Call& call : calls) {
    const detail::Product product{call.a, call.b, nullptr, {call.c, {.bias = call.bias}}};
    engine.clear_way_for(product);
    if (!call.accumulates) {
      engine.multiply(product);
    } else if (auto in_flight = engine.submit(product)) {
      gradients.push_back(std::move(in_flight));
    }
  }
  for (const auto& gradient : gradients) engine.wait(*gradient);
}

double step_seconds(detail::Engine& engine, std::span<const Call> calls) {
  std::atomic<double> seconds = 0;
  {
    const detail::Charge charge(seconds);
    run_step(engine, calls);
  }
  return seconds;
}

void sharing(benchmark::State& state, int threads) {
  Operands operands;
  const std::vector<Call> calls = training_step(operands);
  const detail::Settings settings = detail::resolve({.threads = threads});
  const std::shared_ptr<detail::Engine> cpu = detail::make_engine(settings);
  double modelled = 0;
  for (const Call& call : calls) modelled += shared::modelled_npu_seconds(call.shape(), settings);
  const double level =
      modelled / std::min({step_seconds(*cpu, calls), step_seconds(*cpu, calls), step_seconds(*cpu, calls)});

  struct Racer {
    std::string name;
    std::shared_ptr<detail::Engine> engine;
    double Forecast::* forecast;
    double best = 1e9;
  };
  const auto automatic = [&](double speed) {
    return shared::make_engine(timed_npu(settings, speed), automatic_share);
  };
  std::vector<Racer> racers{
      {"cpu", cpu, &Forecast::cpu_seconds},
      {"simulated NPU as fast, alone", timed_npu(settings, level), &Forecast::npu_seconds},
      {"simulated NPU as fast, auto", automatic(level), &Forecast::shared_seconds},
      {"simulated NPU a tenth as fast, auto", automatic(level / 10), nullptr}};
  while (state.KeepRunning()) {
    for (Racer& racer : racers) racer.best = std::min(racer.best, step_seconds(*racer.engine, calls));
  }
  const Forecast expected = forecast(training_workload(), {.threads = threads}, level);
  for (const Racer& racer : racers) {
    const auto [on_cpu, on_npu] = racer.engine->counters();
    state.counters[racer.name + ": ms"] = racer.best * 1e3;
    state.counters[racer.name + ": x cpu"] = racers.front().best / racer.best;
    state.counters[racer.name + ": % on the NPU"] = 100 * on_npu.flops / (on_npu.flops + on_cpu.flops);
    if (racer.forecast != nullptr)
      state.counters[racer.name + ": forecast over measured"] = expected.*racer.forecast / racer.best;
  }
}

const bool sharing_added = add_benchmark("sharing", 5, sharing);

}  // namespace
}  // namespace xdna_gemm::bench
