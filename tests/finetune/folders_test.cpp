// Models and adapters as they are really published.
#include "tests/finetune/workshop.hpp"
#include "tests/support/errors.hpp"
#include "train/adapter.hpp"

namespace finetune {
namespace {

struct Published : ChatWorkshop {
  double loss(const std::string& options = "") const {
    return number_after(
        succeed(R"("$0" eval --model model --data chats.jsonl --json --threads 1 )" + options), "\"loss\":");
  }

  // `change` may rename a tensor, change its values, or leave it out by emptying its name.
  template <class Change>
  void rewrite(const std::string& from, const std::string& to, const Change& change) const {
    const xdna_gemm::SafetensorsReader reader(folder / from);
    std::vector<xdna_gemm::TensorInfo> declared;
    std::vector<std::vector<float>> contents;
    for (const xdna_gemm::TensorInfo& tensor : reader.tensors()) {
      std::vector<float> values(tensor.element_count());
      reader.read(tensor.name, values);
      std::string name = tensor.name;
      change(name, values);
      if (name.empty()) continue;
      declared.push_back({name, tensor.shape});
      contents.push_back(std::move(values));
    }
    xdna_gemm::SafetensorsWriter writer(folder / to, declared);
    for (std::size_t i = 0; i < declared.size(); ++i) writer.write(declared[i].name, contents[i]);
    writer.commit();
  }
};

TEST_CASE_FIXTURE(Published, "a model loads without model. before its tensors, and under FSDP's name") {
  const double expected = loss();
  rewrite("model/model.safetensors", "model/model.safetensors", [](std::string& name, auto& /*values*/) {
    if (name.starts_with("model.")) name.erase(0, 6);
  });
  write_llama_config(R"("architectures": ["FSDPLlamaForCausalLM"])");
  CHECK(loss() == expected);
}

TEST_CASE_FIXTURE(Published, "where two shards hold a tensor, the index chooses") {
  const double expected = loss();
  const auto write_index = [&](const char* whole, const char* patch) {
    folder.file("model/model.safetensors.index.json",
                fmt::format(R"({{"weight_map": {{"lm_head.weight": "{}", "model.norm.weight": "{}"}}}})",
                            whole, patch));
  };
  for (const char* patch : {"model/a", "model/c"}) {
    rewrite("model/model.safetensors", patch, [](std::string& name, auto& /*values*/) {
      if (name != "model.norm.weight") name.clear();
    });
  }
  rewrite("model/model.safetensors", "model/b", [](const std::string& name, std::vector<float>& values) {
    if (name == "model.norm.weight") std::ranges::fill(values, 9.0F);
  });
  std::filesystem::remove(folder / "model/model.safetensors");
  for (const char* patch : {"a", "c"}) {
    write_index("b", patch);
    CHECK(loss() == expected);
  }
  write_index("b", "b");
  CHECK(loss() != expected);
}

TEST_CASE_FIXTURE(Published, "an adapter inside the model's folder is used or refused, and never ignored") {
  succeed(tune + "--lora-rank 2 --steps 2 --out out");
  const double expected = loss("--adapter out");
  succeed("cp out/adapter_* model");
  CHECK(loss("--adapter model/") == expected);
  check_refused(R"("$0" eval --model model --data chats.jsonl)", "give --adapter model");
  check_refused(R"("$0" merge --model model --adapter out --out merged)",
                "holds an adapter beside the model");
}

TEST_CASE_FIXTURE(Published, "an adapter's config must choose every layer that it has tensors for") {
  succeed(tune + "--lora-rank 2 --lora-targets q_proj,up_proj --steps 1 --out out");
  const std::string config = read("out/adapter_config.json");
  const auto read_with = [&](const std::string& fields) {
    folder.file("out/adapter_config.json",
                fmt::format("{}, {}}}", config.substr(0, config.rfind('}')), fields));
    return read_lora(folder / "out", read_config(folder / "model"));
  };
  CHECK_ERROR(read_with(R"("target_modules": ["q_proj"])"), "choose model.layers.0.mlp.up_proj");
  CHECK_ERROR(read_with(R"("target_modules": "_proj")"), "target_modules");
  CHECK_ERROR(read_with(R"("target_modules": "(")"), "a regular expression");
  CHECK_ERROR(read_with(R"("exclude_modules": ["1.mlp.up_proj"])"), "exclude_modules");
  CHECK_ERROR(read_with(R"("layers_to_transform": 0)"), "choose model.layers.1.");
  for (const char* wide_enough : {R"("target_modules": "all-linear")", R"("target_modules": ".*_proj")",
                                  R"("layers_to_transform": [0, 1], "layers_pattern": "layers")"})
    CHECK(read_with(wide_enough).targets.size() == 4);
}

TEST_CASE_FIXTURE(Workshop, "generation stops at any end token that either config lists") {
  const std::string generate = R"("$0" generate --model model --prompt a --temperature 0 --tokens 3 --json)";
  const auto first = static_cast<Token>(number_after(succeed(generate), "\"tokens\":["));
  const std::string listed = fmt::format(R"("eos_token_id": [271, {}])", first);
  write_config(listed);
  CHECK(holds(succeed(generate), "\"tokens\":[]"));
  write_config(R"("eos_token_id": 271)");
  folder.file("model/generation_config.json", "{" + listed + "}");
  CHECK(holds(succeed(generate), "\"tokens\":[]"));
}

}  // namespace
}  // namespace finetune
