// What plan, estimate and validate make of a config, a folder's weights and a manifest.
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "gemm/products.hpp"
#include "gemm/validate_weights.hpp"
#include "tests/cli/program.hpp"
#include "xdna_gemm/file.hpp"

namespace xdna_gemm::test {
namespace {

using nlohmann::json;

// 8 channels, two query heads and one key head of 4 channels, an MLP of 12, and 11 words.
void write_llama_config(const ScratchFolder& folder, int layers, bool ties_head) {
  const json config{{"model_type", "llama"},    {"num_hidden_layers", layers},     {"hidden_size", 8},
                    {"vocab_size", 11},         {"intermediate_size", 12},         {"num_attention_heads", 2},
                    {"num_key_value_heads", 1}, {"tie_word_embeddings", ties_head}};
  folder.file("config.json", config.dump());
}

// As Transformers names them, after torch.compile.
std::vector<TensorInfo> llama_block(int index) {
  const std::string block = "_orig_mod.model.layers." + std::to_string(index);
  return {{block + ".self_attn.q_proj.weight", {8, 8}}, {block + ".self_attn.k_proj.weight", {4, 8}},
          {block + ".self_attn.v_proj.weight", {4, 8}}, {block + ".self_attn.o_proj.weight", {8, 8}},
          {block + ".mlp.gate_proj.weight", {12, 8}},   {block + ".mlp.up_proj.weight", {12, 8}},
          {block + ".mlp.down_proj.weight", {8, 12}},   {block + ".input_layernorm.weight", {8}}};
}

// Shard i has block i, and the last has the tables. Element e of a shard's tensor t is 100 t + e.
void write_llama(const ScratchFolder& folder, bool ties_head) {
  write_llama_config(folder, 2, ties_head);
  std::vector shards{llama_block(0), llama_block(1), {{"_orig_mod.model.embed_tokens.weight", {11, 8}}}};
  if (!ties_head) shards.back().push_back({"_orig_mod.lm_head.weight", {11, 8}});
  json index;
  for (std::size_t i = 0; i < shards.size(); ++i) {
    const std::string file = "model-" + std::to_string(i) + ".safetensors";
    SafetensorsWriter writer(folder / file, shards[i]);
    float first = 0;
    for (const TensorInfo& tensor : shards[i]) {
      std::vector<float> values(tensor.element_count());
      std::iota(values.begin(), values.end(), first);
      first += 100;
      writer.write(tensor.name, values);
      index["weight_map"][tensor.name] = file;
    }
    writer.commit();
  }
  folder.file("model.safetensors.index.json", index.dump());
}

int weight_products(const json& report) {
  int products = 0;
  for (const json& size : report["sizes"]) products += size["weight_products"].get<int>();
  return products;
}

std::map<json, int> calls_by_shape(const json& step) {
  std::map<json, int> calls;
  for (const json& plan : step["plans"]) calls[plan["problem"]] += plan["calls"].get<int>();
  return calls;
}

}  // namespace

TEST_CASE_FIXTURE(Program, "validate stacks a sharded model's modules, and finds its head") {
  for (const bool ties_head : {true, false}) {
    write_llama(folder, ties_head);
    const cli::ModelWeights weights(folder.path());
    const auto b = [&](Layer layer, Pass pass, Shape shape) {
      return weights.used_by(shape, {.pass = pass, .layer = layer}).at(0).read(pass);
    };
    CHECK(b(Layer::qkv, Pass::forward, {5, 8, 16}).view()(2, 9) == 100 + 1 * 8 + 2);  // K's second row
    CHECK(b(Layer::qkv, Pass::dx, {5, 16, 8}).view()(15, 7) == 200 + 3 * 8 + 7);      // V's last
    CHECK(b(Layer::fc, Pass::forward, {5, 8, 24}).view()(0, 12) == 500);              // up's first
    CHECK(b(Layer::logits, Pass::dx, {5, 11, 8}).view()(1, 2) == (ties_head ? 10 : 110));
  }
  CHECK(weight_products(json::parse(output("validate . --tokens 5 --json"))) == 2 * 9);
  // The head has two slices of one shape, and still one matrix.
  const json lora = json::parse(output("validate --weights . --batch 2 --context 150 --lora-rank 4 --json"));
  CHECK(weight_products(lora) == 2 * 9);
  CHECK(lora["sizes"][0]["problem"] == json{150, 8, 16});
  CHECK_FALSE(holds(lora.dump(), "dW"));
  CHECK(weight_products(json::parse(output("validate config.json --tokens 5 --json"))) == 0);
}

TEST_CASE_FIXTURE(Program, "validate refuses weights that are not the config's") {
  write_llama(folder, true);
  check_refused("validate --weights . --layers 1", "excludes");
  write_llama_config(folder, 2, false);
  check_refused("validate .", "no matrix lm_head.weight");
  write_llama_config(folder, 1, true);
  check_refused("validate .", "leaves no place");
  std::filesystem::remove(folder / "config.json");
  check_refused("validate --weights .", "config.json is missing");
}

TEST_CASE_FIXTURE(Program, "validate checks a manifest's own problems") {
  output("manifest 70x20x30 9x8x7 --device npu2 --tile 32x8x16 --narrow -o bundle");
  for (const std::string target : {"--manifest bundle --backend cpu", "bundle"}) {
    const json report = json::parse(output("validate --json " + target));
    REQUIRE(report["sizes"].size() == 2);
    CHECK(report["sizes"][0]["problem"] == json{9, 8, 7});
    CHECK(report["sizes"][1]["problem"] == json{70, 20, 30});
    CHECK(report["subject"]["device"] == "npu2");
    check_refused("validate --batch 2 " + target, "drop --batch");
  }
  CHECK(holds(output("validate --manifest bundle --backend cpu --channels 8 --vocabulary 9 --tokens 5"),
              "5x8x24"));
}

TEST_CASE_FIXTURE(Program, "a model's manifest costs what the model does, without generation") {
  write_llama_config(folder, 2, true);
  // With 5 tokens both families list the step. With 1, generation shares its shapes.
  for (const std::string step :
       {" --batch 3 --context 101", " --batch 1 --context 5", " --batch 1 --context 1"}) {
    output("manifest . --narrow --device npu2 -o m.json" + step);
    CHECK(calls_by_shape(json::parse(output("plan m.json --json"))) ==
          calls_by_shape(json::parse(output("plan . --json" + step))));
  }
  output("manifest . --narrow --format bfp16 -o bundle");
  const json listed = json::parse(output("plan bundle --json"));
  const json described = json::parse(output("plan . --format bfp16 --json"));
  CHECK(listed["design"] == described["design"]);  // though dW's few rows are the narrow family's
  CHECK(listed["step"]["padding_waste"] == described["step"]["padding_waste"]);
  CHECK(listed["model"].is_null());
  CHECK(output("plan bundle --tune --dataflow fused") ==
        output("plan . --format bfp16 --tune --dataflow fused"));
  check_refused("manifest bundle", "is a manifest already");
  check_refused("plan bundle --html bundle/manifest.json", "would overwrite");
  check_refused("plan bundle --tokens 8 --layers 2", "drop --layers, --tokens");
  check_refused("estimate bundle --lora-rank 8", "drop --lora-rank");
}

TEST_CASE_FIXTURE(Program, "plan and estimate take recorded roles and calls") {
  const std::vector<ProblemRequest> recorded{{{40, 16, 24}, {{"forward <a>.*", 3}, {"dW b", 4}}},
                                             {{8, 8, 8}}};
  write_manifest(folder / "m.json", make_manifest(recorded, {fast_design(npu2, Format::bf16)}));
  const json step = json::parse(output("plan m.json --json --html page.html"));
  CHECK(step["step"]["calls"] == 8);
  CHECK(step["plans"][0]["roles"][1] ==
        json{{"name", "dW b"}, {"layer", nullptr}, {"pass", "dW"}, {"calls", 4}});
  CHECK(holds(read_file(folder / "page.html", 1 << 20), "forward &#60;a&#62;.*, dW b"));
  const json estimate = json::parse(output("estimate m.json --json"));
  CHECK(estimate["design"] == step["design"]);
  CHECK(estimate["npu_seconds"] > 4 * 107e-6);  // a dispatch for each call that is waited for
}

TEST_CASE_FIXTURE(Program, "design options replace a manifest's design") {
  output("manifest 300x64x64 --format bfp16 --tile 32x64x32 --narrow -o m.json");
  const auto design = [&](const std::string& arguments) {
    return json::parse(output("plan --json " + arguments))["design"];
  };
  CHECK(design("m.json --columns 2") == design("8x8x8 --format bfp16 --tile 32x64x32 --columns 2"));
  CHECK(design("m.json --design fast") == design("8x8x8 --format bfp16"));
  CHECK(design("m.json --format bf16") == design("8x8x8 --device npu2"));
  CHECK(design("m.json --device npu1") == design("8x8x8 --device npu1"));
  CHECK(holds(output("plan m.json"), "1 GEMMs"));
}

TEST_CASE("the head is taken out of a shape that it shares") {
  // With 128 words, the head is 32 x 128, as fc is. mlp_projection's dX has the same shape.
  auto products =
      cli::products_of(training_workload({.layers = 2, .channels = 32, .vocabulary = 128, .tokens = 5}));
  const auto head = cli::take_layer(products, Layer::logits);
  REQUIRE(head.size() == 3);
  CHECK(head[0].shape == Shape{5, 32, 128});
  for (const cli::Product& product : head) CHECK(product.calls() == 1);
  Index rest = 0;
  for (const cli::Product& product : products) rest += product.calls();
  CHECK(rest == 2 * 4 * 3);
}

}  // namespace xdna_gemm::test
