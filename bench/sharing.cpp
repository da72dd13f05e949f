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

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

struct Racer {
  std::string name;
  std::shared_ptr<detail::Engine> engine;
  double Forecast::* forecast = nullptr;
  std::map<std::string, std::vector<double>> figures;  // one for each round
};

// The machine's speed drifts, so each run follows one of `cpu`'s, which sets the NPU's speed and is its peer.
void sharing(benchmark::State& state, int threads) {
  Operands operands;
  const std::vector<Call> calls = training_step(operands);
  const detail::Settings settings = detail::resolve({.threads = threads});
  const std::shared_ptr<detail::Engine> cpu = detail::make_engine(settings);
  double modelled = 0;
  for (const Call& call : calls) modelled += shared::modelled_npu_seconds(call.shape(), settings);

  double level = 1;
  double tenth = 1;
  const auto automatic = [&](const double& speed) {
    return shared::make_engine(timed_npu(settings, speed), automatic_share);
  };
  std::vector<Racer> racers{
      {"cpu again", cpu, &Forecast::cpu_seconds},
      {"simulated NPU as fast, alone", timed_npu(settings, level), &Forecast::npu_seconds},
      {"simulated NPU as fast, auto", automatic(level), &Forecast::shared_seconds},
      {"simulated NPU a tenth as fast, auto", automatic(tenth)}};
  while (state.KeepRunning()) {
    for (Racer& racer : racers) {
      const double peer = step_seconds(*cpu, calls);
      level = modelled / peer;
      tenth = level / 10;
      const Counters before = racer.engine->counters();
      const double seconds = step_seconds(*racer.engine, calls);
      const SideCounters npu = detail::since(before.npu, racer.engine->counters().npu);
      racer.figures["ms"].push_back(1e3 * seconds);
      racer.figures["x cpu"].push_back(peer / seconds);
      racer.figures["% on the NPU"].push_back(100 * npu.flops / total_flops(calls));
      racer.figures["ms staging"].push_back(1e3 * (npu.staging_seconds + npu.finishing_seconds));
      racer.figures["ms waiting"].push_back(1e3 * npu.waiting_seconds);
      if (racer.forecast == nullptr) continue;
      const Forecast expected = forecast(training_workload(), {.threads = threads}, level);
      racer.figures["forecast over measured"].push_back(expected.*racer.forecast / seconds);
    }
  }
  for (const Racer& racer : racers) {
    for (const auto& [figure, values] : racer.figures)
      state.counters[racer.name + ": " + figure] = median(values);
  }
}

const bool sharing_added = add_benchmark("sharing", 5, sharing);

}  // namespace
}  // namespace xdna_gemm::bench
