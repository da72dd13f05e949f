#include <nlohmann/json.hpp>

#include "tests/cli/program.hpp"

namespace xdna_gemm::test {

TEST_CASE_FIXTURE(Program, "estimate gives three times and says which are estimates") {
  folder.file("config.json",
              R"({"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 32, "vocab_size": 100,
                                 "intermediate_size": 48, "num_attention_heads": 4})");
  const auto report =
      nlohmann::json::parse(output("estimate config.json --batch 1 --context 8 --lora-rank 2 --json"));
  CHECK(report.at("cpu_seconds") > 0);
  CHECK(report.at("npu_seconds") > 18 * 157e-6);  // 9 products, forward and dX, each with a dispatch
  CHECK(report.at("shared_seconds") <= report.at("cpu_seconds"));
  CHECK(report.at("estimated").size() == 2);
  CHECK(holds(output("estimate . --batch 1 --context 8"), "estimated: the cost model for npu1"));
  const auto on_npu2 =
      nlohmann::json::parse(output("estimate . --batch 1 --context 8 --device npu2 --design paper --json"));
  const auto& candidates = on_npu2.at("candidates");
  REQUIRE(candidates.size() == 3);
  CHECK(candidates[0].at("design") == on_npu2.at("design"));
  CHECK(candidates[1].at("design").at("c_buffers") == 1);
  CHECK(candidates[2].at("design").at("dataflow") == "fused");
  check_refused("estimate . --lora-rank 0", "--lora-rank");
  check_refused("estimate 0x8x8", "is empty");
  check_refused("estimate nowhere", "is not a file");
  check_refused("plan . --layers 3", "fixes the model's sizes");
}

TEST_CASE_FIXTURE(Program, "validate holds a shared context to its own kind") {
  for (const std::string share : {"0.5", "auto"})
    output("validate 40x40x64 --backend sim --tile 16x8x16 --columns 1 --against-backend exact --npu-share " +
           share);
}

}  // namespace xdna_gemm::test
