// A whole GPT-2 training step at 4 x 64 with a simulated NPU, against `cpu` alone.

#include <numeric>
#include <random>

#include "backends/shared/rates.hpp"
#include "backends/shared/shared_engine.hpp"
#include "bench/race.hpp"
#include "bench/timed_npu.hpp"
#include "train/trainer.hpp"

namespace xdna_gemm::bench {
namespace {

finetune::Parameters random_gpt2() {
  finetune::Parameters weights(describe_gpt2({}));
  std::minstd_rand random;
  std::uniform_real_distribution<float> small(-0.03F, 0.03F);
  std::ranges::generate(weights.values(), [&] { return small(random); });
  return weights;
}

void shared_training(benchmark::State& state, int threads) {
  const detail::Settings settings = detail::resolve({.threads = threads});
  double modelled = 0;
  for (const WorkloadGemm& gemm : training_workload())
    modelled += static_cast<double>(gemm.calls) * shared::modelled_npu_seconds(gemm.shape, settings);
  double level = 1;
  double tenth = 1;
  const auto automatic = [&](const double& speed) {
    return detail::Engine::as_context(shared::make_engine(timed_npu(settings, speed), automatic_share));
  };

  // The NPU's results mean nothing, so the rate is 0, which keeps the weights sane at the same cost.
  const finetune::Settings run{.steps = 1, .learning_rate = 0, .repeat_batch = true};
  finetune::Dataset data{std::vector<finetune::Token>(run.tokens_per_step() + 1)};
  std::iota(data.tokens.begin(), data.tokens.end(), 0);
  finetune::Batches batches(data, run, "");
  finetune::TrainingState shared_state(random_gpt2());
  finetune::Trainer cpu(shared_state, batches, run, Context({.threads = threads}));
  finetune::Trainer fast(shared_state, batches, run, automatic(level));
  finetune::Trainer slow(shared_state, batches, run, automatic(tenth));
  const auto step_seconds = [](finetune::Trainer& trainer) {
    trainer.model().profile() = {};
    trainer.compute_gradients([] { return true; });
    return trainer.update().milliseconds / 1e3;
  };

  step_seconds(cpu);  // pays for page faults
  std::map<std::string, std::vector<double>> figures;
  while (state.KeepRunning()) {
    for (const auto& [name, trainer] : {std::pair("simulated NPU as fast, auto", &fast),
                                        std::pair("simulated NPU a tenth as fast, auto", &slow)}) {
      const double peer = step_seconds(cpu);
      const auto gemms = std::span(cpu.model().profile().seconds).first(3);
      level = modelled / std::accumulate(gemms.begin(), gemms.end(), 0.0);
      tenth = level / 10;
      const double seconds = step_seconds(*trainer);
      figures[name + std::string(": ms")].push_back(1e3 * seconds);
      figures[name + std::string(": x cpu")].push_back(peer / seconds);
    }
  }
  for (const auto& [name, values] : figures) state.counters[name] = median(values);
}

const bool shared_training_added = add_benchmark("sharing/training", 7, shared_training);

}  // namespace
}  // namespace xdna_gemm::bench
