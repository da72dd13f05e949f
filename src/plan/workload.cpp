#include "xdna_gemm/workload.hpp"

#include <algorithm>
#include <array>

#include "src/base/names.hpp"
#include "src/plan/named_rows.hpp"
#include "support/fail.hpp"

namespace xdna_gemm {
namespace {

constexpr EnumNames<Layer, 10> layer_names{
    "layer",
    {"qkv", "attention_projection", "fc", "mlp_projection", "logits", "query", "key", "value", "gate", "up"}};
constexpr EnumNames<Pass, 3> pass_names{"pass", {"forward", "dX", "dW"}};

constexpr std::array<NamedGpt2, 5> known_models{{
    {"gpt2", {.layers = 12, .channels = 768}},
    {"gpt2-medium", {.layers = 24, .channels = 1024}},
    {"gpt2-large", {.layers = 36, .channels = 1280}},
    {"gpt2-xl", {.layers = 48, .channels = 1600}},
    {"distilgpt2", {.layers = 6, .channels = 768}},
}};

Shape gemm_shape(const LinearLayers& linear, Pass pass, Index tokens) {
  if (pass == Pass::forward) return {tokens, linear.in, linear.out};
  if (pass == Pass::dx) return {tokens, linear.out, linear.in};
  return {linear.out, tokens, linear.in};
}

void check_figure(std::string_view name, Index value) {
  if (value < 1 || value > max_dimension) {
    fail(ErrorCode::invalid_argument, "a model's {} cannot be {}: use 1 to {}", name, value, max_dimension);
  }
}

std::vector<WorkloadGemm> merged_products(std::span<const LinearLayers> linears, Index tokens,
                                          Weights weights) {
  check_figure("tokens", tokens);
  std::vector<WorkloadGemm> workload;
  for (const Pass pass : {Pass::forward, Pass::dx, Pass::dw}) {
    if (pass == Pass::dw && weights == Weights::frozen) continue;
    for (const LinearLayers& linear : linears) {
      const Shape shape = gemm_shape(linear, pass, tokens);
      check_shape(shape);
      auto gemm = std::ranges::find(workload, shape, &WorkloadGemm::shape);
      if (gemm == workload.end()) gemm = workload.insert(gemm, {.shape = shape});
      gemm->roles.push_back({linear.layer, pass, linear.copies});
      gemm->calls += linear.copies;
    }
  }
  return workload;
}

}  // namespace

std::span<const NamedGpt2> gpt2_models() { return known_models; }
Gpt2Shape find_gpt2(std::string_view name) { return find_named_row(known_models, "model", name).shape; }

ModelShape model_shape(const Gpt2Shape& model) {
  check_figure("layers", model.layers);
  check_figure("channels", model.channels);
  if (model.mlp_channels != 0) check_figure("MLP channels", model.mlp_channels);
  check_figure("vocabulary", model.vocabulary);
  check_figure("vocabulary multiple", model.vocabulary_multiple);
  const Index channels = model.channels;
  const Index mlp_channels = model.mlp_channels == 0 ? 4 * channels : model.mlp_channels;
  return {model.layers,
          channels,
          model.vocabulary,
          {
              {Layer::qkv, channels, 3 * channels, model.layers},
              {Layer::attention_projection, channels, channels, model.layers},
              {Layer::fc, channels, mlp_channels, model.layers},
              {Layer::mlp_projection, mlp_channels, channels, model.layers},
              {Layer::logits, channels, model.padded_vocabulary(), 1},
          }};
}

std::vector<WorkloadGemm> training_workload(const Gpt2Shape& model) {
  return training_workload(model_shape(model), model.tokens, Weights::trained);
}

std::vector<WorkloadGemm> training_workload(const ModelShape& model, Index tokens, Weights weights) {
  return merged_products(model.linears, tokens, weights);
}

// An adapter is two thin layers that are trained.
std::vector<WorkloadGemm> lora_workload(const ModelShape& model, Index tokens, Index rank) {
  check_figure("LoRA rank", rank);
  std::vector<LinearLayers> thin;
  for (const auto& [layer, in, out, copies] : model.linears) {
    if (layer != Layer::logits)
      thin.insert(thin.end(), {{layer, in, rank, copies}, {layer, rank, out, copies}});
  }
  return merged_products(thin, tokens, Weights::trained);
}

std::string_view to_string(Layer layer) { return layer_names.name(layer); }
std::string_view to_string(Pass pass) { return pass_names.name(pass); }
std::string to_string(const Role& role) {
  return fmt::format("{} {}", to_string(role.pass), to_string(role.layer));
}

}  // namespace xdna_gemm
