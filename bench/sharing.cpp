// A GPT-2 step's GEMMs with a simulated NPU, against `cpu` alone and against what forecast() says of them.

#include "backends/shared/rates.hpp"
#include "backends/shared/shared_engine.hpp"
#include "bench/kept_step.hpp"
#include "bench/race.hpp"
#include "bench/timed_npu.hpp"
#include "xdna_gemm/forecast.hpp"

namespace xdna_gemm::bench {
namespace {

struct Racer {
  std::string name;
  KeptStep step;
  double Forecast::* forecast = nullptr;
  std::map<std::string, std::vector<double>> figures;  // one for each round
};

// The machine's speed drifts, so each run follows one of `cpu`'s, which sets the NPU's speed and is its peer.
void sharing(benchmark::State& state, int threads) {
  Operands operands;
  const std::vector<Call> calls = training_step(operands);
  const detail::Settings settings = detail::resolve({.threads = threads});
  const KeptStep cpu(detail::make_engine(settings), calls);
  double modelled = 0;
  for (const Call& call : calls) modelled += shared::modelled_npu_seconds(call.shape(), settings);

  double level = 1;
  double tenth = 1;
  const auto automatic = [&](const double& speed) {
    return KeptStep(
        shared::make_engine(timed_npu(detail::resolve({.threads = threads}), speed), automatic_share), calls);
  };
  std::vector<Racer> racers{{"cpu again", cpu, &Forecast::cpu_seconds},
                            {"simulated NPU as fast, alone",
                             {timed_npu(detail::resolve({.threads = threads}), level), calls},
                             &Forecast::npu_seconds},
                            {"simulated NPU as fast, auto", automatic(level), &Forecast::shared_seconds},
                            {"simulated NPU a tenth as fast, auto", automatic(tenth)}};
  while (state.KeepRunning()) {
    for (Racer& racer : racers) {
      const double peer = cpu.seconds();
      level = modelled / peer;
      tenth = level / 10;
      const Counters before = racer.step.context().counters();
      const double seconds = racer.step.seconds();
      const SideCounters npu = detail::since(before.npu, racer.step.context().counters().npu);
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
