// Reading a config. What the descriptions compute is held to Transformers in tests/peers.
#include "tests/support/errors.hpp"
#include "tests/support/tiny_models.hpp"
#include "xdna_gemm/workload.hpp"

namespace xdna_gemm::test {
namespace {

std::vector<Index> windows_of(const ModelDescription& model) {
  std::vector<Index> windows;
  windows.reserve(model.blocks.size());
  for (const BlockDescription& block : model.blocks) windows.push_back(block.attention.window);
  return windows;
}

TEST_CASE("a config gives GPT-2's sizes") {
  const auto read = [](const std::string& fields) {
    return parse_model_config(R"({"model_type": "gpt2", )" + fields + "}");
  };
  CHECK(read(R"("n_inner": null)") == describe_gpt2({}));
  const ModelDescription model = read(R"("n_layer": 2, "n_embd": 96, "n_inner": 200, "vocab_size": 1000)");
  const std::vector<WorkloadGemm> step = training_workload(model, 256, Weights::trained);
  CHECK(step.at(2) == WorkloadGemm{{256, 96, 200},
                                   {{Layer::fc, Pass::forward, 2}, {Layer::mlp_projection, Pass::dx, 2}},
                                   4});
  CHECK(step.at(4).shape == Shape{256, 96, 1024});
  CHECK(read(R"("n_embd": 96, "hidden_size": 36)").channels == 36);
  CHECK_ERROR(read(R"("n_embd": "768")"), "n_embd must be a whole number");
  CHECK_ERROR(read(R"("n_embd": NaN)"), "line 1 has NaN");
  CHECK_ERROR(parse_model_config("{}"), "lacks the field 'model_type'");
}

TEST_CASE("a model that would be computed wrongly is refused by its field, and pointed to PyTorch") {
  const std::tuple<const char*, const char*, const char*> cases[] = {
      {"bert", R"("vocab_size": 5)", "model_type is 'bert'"},
      {"llama", R"("architectures": ["LlamaForSequenceClassification"])", "architectures"},
      {"gpt2", R"("architectures": ["GPT2ForTokenClassification"])", "architectures"},
      {"llama", R"("architectures": ["Eagle3LlamaForCausalLM"])", "architectures"},
      {"llama", R"("architectures": ["LlamaModel"])", "architectures"},  // and its head is not tied
      {"llama", R"("draft_vocab_size": 9)", "draft_vocab_size"},
      {"qwen3", R"("is_causal": false)", "is_causal"},
      {"qwen3", R"("transformers_weights": "other.safetensors")", "transformers_weights"},
      {"qwen3", R"("layer_types": ["full_attention", "chunked_attention"])", "layer_types"},
      {"llama", R"("rope_scaling": {"rope_type": "dynamic", "factor": 2})", "rope_type"},
      {"llama", R"("partial_rotary_factor": 0.5)", "partial_rotary_factor"},
      {"gemma3_text", R"("final_logit_softcapping": 30)", "final_logit_softcapping"},
      {"gemma3_text", R"("use_bidirectional_attention": true)", "use_bidirectional_attention"},
      {"granitemoehybrid", R"("num_local_experts": 4)", "num_local_experts"},
      {"granitemoehybrid",
       R"("num_local_experts": 0, "shared_intermediate_size": 4, "layer_types": ["attention", "mamba"])",
       "layer_types"},
  };
  for (const auto& [type, fields, cause] : cases) {
    const std::string config = tiny_config(type, fields);
    INFO(config);
    CHECK_ERROR(parse_model_config(config), cause);
    CHECK_ERROR(parse_model_config(config), "xdna_gemm.torch.convert");
  }
}

TEST_CASE("a list of the wrong length is refused") {
  CHECK_ERROR(tiny_model("qwen2", R"("layer_types": ["full_attention"])"), "an entry for each layer");
  CHECK_ERROR(tiny_model("smollm3", R"("no_rope_layers": [1])"), "for each layer");
  CHECK_ERROR(
      tiny_model("phi3", R"("rope_scaling": {"type": "su", "short_factor": [1], "long_factor": [1, 1, 1]})"),
      "short_factor must be a list of 3");
}

TEST_CASE("other names of the language model's class are accepted") {
  CHECK(tiny_model("qwen2", R"("architectures": ["FSDPQwen2ForCausalLM"])") == tiny_model("qwen2"));
  CHECK(tiny_model("qwen2", R"("architectures": ["Qwen2Model"], "tie_word_embeddings": true)").class_name ==
        "Qwen2ForCausalLM");
}

TEST_CASE("an empty rope_scaling hides nothing") {
  CHECK(tiny_model("llama", R"("rope_scaling": {}, "rope_parameters": {"rope_theta": 500})")
            .rotaries.at(0)
            .theta == 500);
}

TEST_CASE("a window belongs to its layers, and does not limit the context") {
  const std::string sliding = R"("use_sliding_window": true, "sliding_window": 8, "max_window_layers": )";
  CHECK(windows_of(tiny_model("qwen2", sliding + "1")) == std::vector<Index>{0, 8});
  CHECK(tiny_model("qwen2", sliding + "2") == tiny_model("qwen2"));
  CHECK(windows_of(tiny_model("mistral")) == std::vector<Index>{4096, 4096});
  CHECK(windows_of(tiny_model("mistral", R"("sliding_window": null)")) == std::vector<Index>{0, 0});
  CHECK(tiny_model("mistral", R"("sliding_window": 8)").positions == 101);
}

}  // namespace
}  // namespace xdna_gemm::test
