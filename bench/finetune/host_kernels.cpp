// What a LoRA step spends outside its weights' products, from the fine-tuner's own profile of real steps.
// Attention and the adapters are held against the cores' limit in f32.

#include <numeric>
#include <random>

#include "bench/limit.hpp"
#include "model/model.hpp"
#include "model/rows.hpp"

namespace xdna_gemm::bench {
namespace {

using finetune::Phase;

struct LoraWork {
  std::string name;
  std::string_view sizes;
  Index layers;  // enough that none of their matrices waits in a cache for the next step
  Index sequences;
  Index context;
  Index rank = 8;
};

constexpr std::string_view llama_sizes =
    R"("hidden_size": 2048, "intermediate_size": 8192, "num_attention_heads": 32, "num_key_value_heads": 8)";
constexpr std::string_view smollm_sizes =
    R"("hidden_size": 576, "intermediate_size": 1536, "num_attention_heads": 9, "num_key_value_heads": 3)";

// Two products forwards and five back, since the scores are computed again. Each counts the causal triangle.
double attention_flops(const ModelDescription& model, const LoraWork& work) {
  const Index pairs = work.sequences * work.context * (work.context + 1) / 2;
  return 7 * 2.0 * static_cast<double>(work.layers * pairs * model.blocks.front().attention.query_channels());
}

void measure_lora_work(const LoraWork& work, int threads, benchmark::State& state) {
  const ModelDescription description = parse_model_config(
      fmt::format(R"({{"model_type": "llama", "vocab_size": 2048, "num_hidden_layers": {}, {}}})",
                  work.layers, work.sizes));
  finetune::Parameters weights(description);
  finetune::Parameters adapter(finetune::Layout(
      description, {.rank = work.rank, .targets = finetune::Parameters::block_linear_names(description)}));
  finetune::Parameters gradients(adapter.layout());
  std::minstd_rand random;
  for (finetune::Parameters* parameters : {&weights, &adapter})
    std::ranges::generate(parameters->values(),
                          [&] { return std::uniform_real_distribution(-0.03F, 0.03F)(random); });
  std::vector<finetune::Token> tokens(work.context + 1);
  std::iota(tokens.begin(), tokens.end(), 0);
  finetune::Batch batch;
  for (Index i = 0; i < work.sequences; ++i) batch.add(tokens);
  // Each of A's and B's values takes part in three products.
  const double adapter_flops = 3 * 2.0 * static_cast<double>(batch.inputs.size() * adapter.values().size());

  const Context context({.threads = threads});
  finetune::rows::use_target(context.cpu_target());
  finetune::Model model(weights, context, &adapter);
  model.backward(batch, gradients);  // pays for page faults
  std::map<std::string, std::vector<double>> figures;
  constexpr int steps = 5;
  for (int step = 0; step < steps; ++step) {
    model.profile() = {};
    model.backward(batch, gradients);
    const double limit = f32_limit_flops(threads);
    const auto seconds = [&](Phase phase) {
      return model.profile().seconds[static_cast<std::size_t>(phase)];
    };
    const auto note = [&](const char* name, double total) {
      figures[name].push_back(1e3 * total / static_cast<double>(work.layers));
    };
    note("ms of GEMMs", seconds(Phase::gemm_forward) + seconds(Phase::gemm_dx));
    note("ms of attention", seconds(Phase::attention));
    note("ms of adapters", seconds(Phase::adapters));
    note("ms of norms and gates", seconds(Phase::layer_norm) + seconds(Phase::elementwise));
    figures["attention, % of limit"].push_back(100 * attention_flops(description, work) /
                                               seconds(Phase::attention) / limit);
    figures["adapters, % of limit"].push_back(100 * adapter_flops / seconds(Phase::adapters) / limit);
  }
  for (const auto& [name, values] : figures) state.counters[work.name + ": " + name] = median(values);
}

void host_kernels(benchmark::State& state, int threads) {
  const LoraWork works[] = {{"Llama 3.2 1B, 1 x 512", llama_sizes, 1, 1, 512},
                            {"SmolLM2, 2 x 256", smollm_sizes, 8, 2, 256},
                            {"SmolLM2, 2 x 256, rank 64", smollm_sizes, 8, 2, 256, 64},
                            {"SmolLM2, 4 x 50", smollm_sizes, 8, 4, 50}};
  while (state.KeepRunning()) {
    for (const LoraWork& work : works) measure_lora_work(work, threads, state);
  }
}

const bool host_kernels_added = add_benchmark("host_kernels", 1, host_kernels);

}  // namespace
}  // namespace xdna_gemm::bench
