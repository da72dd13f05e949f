#include "xdna_gemm/workload.hpp"

#include <algorithm>
#include <array>

#include "src/base/names.hpp"
#include "src/model/architecture.hpp"
#include "src/plan/named_rows.hpp"
#include "support/fail.hpp"
#include "xdna_gemm/passes.hpp"

namespace xdna_gemm {
namespace {

constexpr EnumNames<Layer, 5> layer_names{"layer",
                                          {"qkv", "attention_projection", "fc", "mlp_projection", "logits"}};
constexpr EnumNames<Pass, 3> pass_names{"pass", {"forward", "dX", "dW"}};

constexpr std::array<NamedGpt2, 5> known_models{{
    {"gpt2", {.layers = 12, .channels = 768}},
    {"gpt2-medium", {.layers = 24, .channels = 1024}},
    {"gpt2-large", {.layers = 36, .channels = 1280}},
    {"gpt2-xl", {.layers = 48, .channels = 1600}},
    {"distilgpt2", {.layers = 6, .channels = 768}},
}};

// A weight of [out, in] that meets so many rows, so many times.
struct Use {
  Layer layer{};
  Index rows = 0;
  Index in = 0;
  Index out = 0;
  Index calls = 1;

  Shape shape(Pass pass) const {
    if (pass == Pass::forward) return {rows, in, out};
    return pass == Pass::dx ? Shape{rows, out, in} : Shape{out, rows, in};
  }
};

std::vector<WorkloadGemm> merged_products(std::span<const Use> uses, Weights weights) {
  std::vector<WorkloadGemm> workload;
  for (const Pass pass : {Pass::forward, Pass::dx, Pass::dw}) {
    if (pass == Pass::dw && weights == Weights::frozen) continue;
    for (const Use& use : uses) {
      const Shape shape = use.shape(pass);
      check_shape(shape);
      auto gemm = std::ranges::find(workload, shape, &WorkloadGemm::shape);
      if (gemm == workload.end()) gemm = workload.insert(gemm, {.shape = shape});
      auto role = std::ranges::find_if(
          gemm->roles, [&](Role each) { return each.layer == use.layer && each.pass == pass; });
      if (role == gemm->roles.end()) role = gemm->roles.insert(role, {use.layer, pass});
      role->calls += use.calls;
      gemm->calls += use.calls;
    }
  }
  return workload;
}

}  // namespace

std::span<const NamedGpt2> gpt2_models() { return known_models; }
Gpt2Shape find_gpt2(std::string_view name) { return find_named_row(known_models, "model", name).shape; }

// GPT-2's full tuning has the shapes of llm.c, which bundles are built for.
Index head_slice_rows(const ModelDescription& model, Index scored, Weights weights) {
  if (model.trains_head_at_once && weights == Weights::trained) return scored;
  return std::min(scored, max_head_slice_rows);
}

std::vector<WorkloadGemm> training_workload(const Gpt2Shape& model) {
  return training_workload(describe_gpt2(model), model.tokens, Weights::trained);
}

std::vector<WorkloadGemm> training_workload(const ModelDescription& model, Index tokens, Weights weights) {
  return training_workload(model, std::span(&tokens, 1), weights);
}

std::vector<WorkloadGemm> training_workload(const ModelDescription& model, std::span<const Index> passes,
                                            Weights weights) {
  std::vector<Use> uses;
  for (const Index tokens : passes) {
    model::check_figure("tokens", tokens);
    for (const BlockDescription& block : model.blocks) {
      for (const Layer layer : block_layers)
        uses.push_back({layer, tokens, block.linear(layer).in, block.linear(layer).out()});
    }
    const Index slice = head_slice_rows(model, tokens, weights);
    uses.push_back({Layer::logits, slice, model.channels, model.padded_vocabulary, tokens / slice});
    if (tokens % slice != 0)
      uses.push_back({Layer::logits, tokens % slice, model.channels, model.padded_vocabulary});
  }
  return merged_products(uses, weights);
}

// An adapter is two thin layers that are trained.
std::vector<WorkloadGemm> lora_workload(const ModelDescription& model, Index tokens, Index rank) {
  model::check_figure("tokens", tokens);
  model::check_figure("LoRA rank", rank);
  std::vector<Use> thin;
  for (const BlockDescription& block : model.blocks) {
    for (const Layer layer : block_layers) {
      for (const ModuleDescription& module : block.linear(layer).modules)
        thin.insert(thin.end(),
                    {{layer, tokens, block.linear(layer).in, rank}, {layer, tokens, rank, module.out}});
    }
  }
  return merged_products(thin, Weights::trained);
}

std::string_view to_string(Layer layer) { return layer_names.name(layer); }
std::string_view to_string(Pass pass) { return pass_names.name(pass); }
std::string to_string(const Role& role) {
  return fmt::format("{} {}", to_string(role.pass), to_string(role.layer));
}

}  // namespace xdna_gemm
