#include "tests/finetune/workshop.hpp"
#include "tests/support/errors.hpp"
#include "train/adapter.hpp"

namespace finetune {
namespace {

const std::string tune_lora = tune + "--lora-rank 4 ";
const std::string score_chats = R"("$0" eval --data chats.jsonl --json --model )";

double loss_from(const Workshop& shop, const std::string& script) {
  return number_after(shop.succeed(script), R"("loss":)");
}

TEST_CASE_FIXTURE(ChatWorkshop, "an adapter learns the answers and when to stop") {
  const std::string model = succeed("cksum model/*");
  folder.file("chats.jsonl", R"({"prompt": "Who?", "completion": "Us"})");
  succeed(
      R"("$0" train --model model --data chats.jsonl --batch 1 --lr 0.02 --lora-rank 8 --epochs 150 --out out)");
  CHECK(succeed(R"("$0" generate --model model --adapter out --chat --prompt 'Who?' --temperature 0)") ==
        "Us\n");
  CHECK(succeed("cksum model/*") == model);
  CHECK(!holds(succeed("ls out"), "\nmodel.safetensors"));
  check_refused(score_chats + "out", "give it as --adapter");
}

TEST_CASE_FIXTURE(ChatWorkshop, "a resumed adapter has the bits of an unbroken one") {
  const std::string steered =
      tune_lora + "--validation-data chats.jsonl --validate-every 2 --keep-best --resume ";
  succeed(steered + "--steps 4 --out out; " + steered + "--steps 9 --recompute --out out");
  succeed(steered + "--steps 9 --out whole");
  CHECK((read("out/adapter_model.safetensors") == read("whole/adapter_model.safetensors")));
  CHECK(read("out/loss.svg") == read("whole/loss.svg"));
  CHECK(holds(read("out/loss.svg"), "Validation"));
  check_refused(steered + "--steps 10 --out out --lora-alpha 3", "--lora-alpha was");
  check_refused(steered + "--steps 10 --out out --layer-format lm_head=f32", "--layer-format was");
}

TEST_CASE_FIXTURE(ChatWorkshop, "--keep-best saves the step with the least validation loss") {
  folder.file("other.jsonl", R"({"prompt": "Who?", "completion": "zzz zzz"})");
  const std::string report =
      succeed(tune_lora + "--steps 30 --validation-data other.jsonl --keep-best --out out --json");
  const auto best = static_cast<int>(number_after(report, R"("best_step":)"));
  REQUIRE((best > 0 && best < 30));
  succeed(fmt::format("{} --steps {} --validation-data other.jsonl --out short", tune_lora, best));
  CHECK(std::ranges::equal(load_adapter(folder / "out", read_config(folder / "model")).values(),
                           load_adapter(folder / "short", read_config(folder / "model")).values()));
}

TEST_CASE_FIXTURE(ChatWorkshop, "weights that are held in bf16 give the bits that they give from f32") {
  succeed("cp -r model wide");
  save_tensors(load_weights(folder / "model"), folder / "wide/model.safetensors");
  for (const std::string format : {"f32", "bf16", "bfp16"}) {
    CHECK(loss_from(*this, score_chats + "model --format " + format) ==
          loss_from(*this, score_chats + "wide --format " + format));
  }
}

TEST_CASE_FIXTURE(ChatWorkshop, "a layer's own format is the one that it runs in") {
  const std::string all =
      "q_proj=f32,k_proj=f32,v_proj=f32,o_proj=f32,gate_proj=f32,up_proj=f32,down_proj=f32";
  const std::string in_bfp16 = score_chats + "model --format bfp16 --layer-format " + all;
  const double in_f32 = loss_from(*this, score_chats + "model --format f32");
  CHECK(loss_from(*this, in_bfp16) != in_f32);
  CHECK(loss_from(*this, in_bfp16 + ",lm_head=f32") == in_f32);
  check_refused(score_chats + "model --layer-format head=f32", "such as lm_head=bf16");
}

TEST_CASE_FIXTURE(ChatWorkshop, "the simulated NPU gives exact's adapter with any share") {
  const std::string briefly = tune_lora + "--steps 2 --tile 16x8x16 --columns 1 --out ";
  succeed(briefly + "exact --backend exact; " + briefly + "sim --backend sim");
  CHECK((read("sim/adapter_model.safetensors") == read("exact/adapter_model.safetensors")));
  CHECK(number_after(succeed(briefly + "half --backend sim --npu-share 0.5 --json"), R"("npu":)") > 0);
}

TEST_CASE_FIXTURE(ChatWorkshop, "a long example is never cut silently") {
  const std::string once = tune_lora + "--steps 1 --out out --overwrite --context 36 ";
  check_refused(
      once, "of the 8 examples in chats.jsonl are longer than the context of 36 tokens, and number 8 needs");
  check_refused(once + "--long-examples drop", "0 were cut", 0);
  check_refused(once + "--long-examples cut", "and 0 dropped", 0);
}

TEST_CASE_FIXTURE(ChatWorkshop, "show marks what is scored") {
  const std::string show = R"("$0" show --model model --data chats.jsonl --example )";
  CHECK(holds(succeed(show + "3"), "Day 2?<|im_end|>\n<|im_start|>assistant\n⟦II boats<|im_end|>⟧\n"));
  check_refused(show + "9", "has 8");
}

TEST_CASE_FIXTURE(ChatWorkshop, "an adapter that we would compute wrongly is refused by name") {
  check_refused(tune_lora + "--steps 1 --out out --lora-targets lm_head",
                "'lm_head', which is no layer that can be adapted");
  succeed(tune_lora + "--steps 1 --out out");
  const std::string config = read("out/adapter_config.json");
  const std::pair<const char*, const char*> cases[] = {{"use_rslora", "true"},
                                                       {"use_dora", "true"},
                                                       {"rank_pattern", R"({"q_proj": 2})"},
                                                       {"alpha_pattern", R"({"q_proj": 2})"},
                                                       {"modules_to_save", R"(["lm_head"])"},
                                                       {"init_lora_weights", R"("pissa")"},
                                                       {"peft_type", R"("IA3")"},
                                                       {"r", "4097"}};
  for (const auto& [key, value] : cases) {
    folder.file("out/adapter_config.json",
                fmt::format(R"({}, "{}": {}}})", config.substr(0, config.rfind('}')), key, value));
    CHECK_ERROR(load_adapter(folder / "out", read_config(folder / "model")), fmt::format("{} = ", key));
  }
}

TEST_CASE_FIXTURE(ChatWorkshop, "a Llama that we would compute wrongly is refused by name") {
  const std::pair<const char*, const char*> cases[] = {
      {R"("rope_scaling": {"type": "dynamic", "factor": 2})", "dynamic"},
      {R"("rope_scaling": {"rope_type": "llama3"})", "factor"},
      {R"("partial_rotary_factor": 0.5)", "partial_rotary_factor"},
      {R"("hidden_act": "gelu")", "hidden_act"},
      {R"("num_key_value_heads": 3)", "num_key_value_heads"},
      {R"("architectures": ["LlamaForSequenceClassification"])", "LlamaForSequenceClassification"}};
  for (const auto& [overrides, cause] : cases) {
    write_llama_config(overrides);
    CHECK_ERROR(read_config(folder / "model"), cause);
  }
}

}  // namespace
}  // namespace finetune
