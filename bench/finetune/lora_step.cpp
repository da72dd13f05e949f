// A LoRA step on four layers of Llama 3.2 1B's width at 2 x 512, with a simulated npu2 that multiplies eight
// times as fast as `cpu`, against `cpu` alone.

#include <numeric>
#include <random>

#include "backends/shared/rates.hpp"
#include "bench/race.hpp"
#include "bench/timed_npu.hpp"
#include "train/adapter.hpp"
#include "train/trainer.hpp"

namespace xdna_gemm::bench {
namespace {

using finetune::Phase;

constexpr double npu_over_cpu = 8;

const finetune::Config& llama_width() {
  static const finetune::Config config = parse_model_config(R"({
      "model_type": "llama", "num_hidden_layers": 4, "num_attention_heads": 32, "num_key_value_heads": 8,
      "hidden_size": 2048, "intermediate_size": 8192, "vocab_size": 49152, "tie_word_embeddings": true})");
  return config;
}

void randomise(std::span<float> values, float mean) {
  std::minstd_rand random;
  std::uniform_real_distribution<float> small(-0.03F, 0.03F);
  std::ranges::generate(values, [&] { return mean + small(random); });
}

finetune::Parameters random_frozen_weights() {
  std::vector<float> values(llama_width().vocabulary * llama_width().channels);
  randomise(values, 0);
  finetune::Parameters weights({llama_width(), finetune::Packing{.blocks = true, .tables = true}},
                               [&](const finetune::Linear& layer, auto /*tensors*/) {
                                 const MatrixView<float> size = layer.weight.wide;
                                 auto matrix = std::make_shared<finetune::FrozenMatrix>(size.rows, size.cols);
                                 std::transform(values.begin(), values.begin() + size.rows * size.cols,
                                                matrix->view().data, to_bf16);
                                 return matrix;
                               });
  for (const finetune::Norm& norm : weights.norms) randomise(norm.gain, 1);
  return weights;
}

// Of the products that `cpu` runs, so that what a split costs the NPU counts against it.
double modelled_step_seconds(Index tokens, const detail::Settings& settings) {
  double seconds = 0;
  for (const WorkloadGemm& gemm : training_workload(llama_width(), tokens, Weights::frozen))
    seconds += static_cast<double>(gemm.calls) * shared::modelled_npu_seconds(gemm.shape, settings);
  return seconds;
}

class LoraRun {
 public:
  LoraRun(const Context& context, const finetune::Parameters& frozen, const finetune::Dataset& data,
          const finetune::Settings& settings)
      : context_(context),
        batches_(data, settings, ""),
        trainer_(state_, batches_, settings, context, &frozen) {
    randomise(state_.weights.values(), 0);
    step();  // pays for page faults, and for converting the weights
  }

  // In milliseconds, by column.
  std::map<std::string, double> step() {
    finetune::Profile& profile = trainer_.model().profile() = {};
    const SideCounters before = context_.counters().npu;
    trainer_.compute_gradients([] { return true; });
    const double whole = trainer_.update().milliseconds;
    const SideCounters npu = detail::since(before, context_.counters().npu);
    const auto in = [&](Phase phase) { return 1e3 * profile.seconds[static_cast<std::size_t>(phase)]; };
    const double gemms = in(Phase::gemm_forward) + in(Phase::gemm_dx);
    return {{"ms", whole},
            {"GEMMs", gemms},
            {"GEMMs, staging", 1e3 * npu.staging_seconds},
            {"GEMMs, waiting", 1e3 * npu.waiting_seconds},
            {"GEMMs, finishing", 1e3 * npu.finishing_seconds},
            {"attention", in(Phase::attention)},
            {"adapters", in(Phase::adapters)},
            {"the rest", whole - gemms - in(Phase::attention)-in(Phase::adapters)}};
  }

 private:
  Context context_;
  finetune::TrainingState state_{
      finetune::Parameters({llama_width(), finetune::checked_lora({.rank = 8}, llama_width())})};
  finetune::Batches batches_;
  finetune::Trainer trainer_;
};

void lora_step(benchmark::State& state, int threads) {
  finetune::Settings run{.steps = 1, .batch = 2, .context = 512, .repeat_batch = true};
  finetune::Dataset data{std::vector<finetune::Token>(run.tokens_per_step() + 1)};
  std::iota(data.tokens.begin(), data.tokens.end(), 0);
  const detail::Settings settings = detail::resolve({.design = fast_design(npu2), .threads = threads});
  double speed = 100;
  const Context cpu({.threads = threads});
  const Context npu = detail::Engine::as_context(timed_npu(settings, speed));
  const finetune::Parameters weights = random_frozen_weights();
  LoraRun alone(cpu, weights, data, run);
  LoraRun out_of_phase(npu, weights, data, run);
  run.out_of_phase = false;
  LoraRun in_turn(npu, weights, data, run);

  std::map<std::string, std::vector<double>> figures;
  while (state.KeepRunning()) {
    const std::map<std::string, double> peer = alone.step();
    speed = npu_over_cpu * modelled_step_seconds(run.tokens_per_step(), settings) / (peer.at("GEMMs") / 1e3);
    for (const auto& [row, times] : {std::pair("cpu", peer), std::pair("simulated NPU", out_of_phase.step()),
                                     std::pair("simulated NPU, one pass at a time", in_turn.step())}) {
      for (const auto& [column, value] : times) figures[fmt::format("{}: {}", row, column)].push_back(value);
      figures[fmt::format("{}: x cpu", row)].push_back(peer.at("ms") / times.at("ms"));
    }
  }
  for (const auto& [name, values] : figures) state.counters[name] = median(values);
}

const bool lora_step_added = add_benchmark("lora_step", 5, lora_step);

}  // namespace
}  // namespace xdna_gemm::bench
