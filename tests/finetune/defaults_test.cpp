// What a run does unasked, and the memory that it takes.
#include "tests/finetune/workshop.hpp"
#include "train/batches.hpp"

namespace finetune {
namespace {

const std::string adapt =
    R"("$0" train --model model --data chats.jsonl --batch 2 --threads 1 --lora-rank 2 )";

TEST_CASE_FIXTURE(ChatWorkshop, "LoRA has its own rate and warm-up and clip and can be made longer") {
  succeed(adapt + "--steps 2 --resume --out out; " + adapt + "--steps 5 --resume --out out");
  succeed(adapt + "--steps 5 --lr 5e-4 --warmup 3 --clip 1 --out named");
  succeed("cmp out/adapter_model.safetensors named/adapter_model.safetensors");
  check_refused(adapt + "--steps 6 --resume --out out --clip inf", "--clip was 1, and is now off");
}

TEST_CASE_FIXTURE(ChatWorkshop, "a checkpoint's settings stand in for the defaults") {
  const std::string named = adapt + "--lr 1e-4 --warmup 0 --clip inf --layer-format lm_head=f32 --resume ";
  succeed(named + "--steps 2 --out out; " + adapt + "--resume --steps 4 --out out");
  succeed(named + "--steps 4 --out whole");
  succeed("cmp out/adapter_model.safetensors whole/adapter_model.safetensors");

  const std::string on_sim = adapt + "--backend sim --tile 16x8x16 --columns 1 --resume --json --out shared ";
  succeed(on_sim + "--steps 1 --npu-share 0");
  CHECK(holds(succeed(on_sim + "--steps 2"), R"("npu":0.0)"));
}

std::string loss_in_bfp16(const Workshop& shop, const std::string& options) {
  return shop.succeed(R"("$0" eval --model model --format bfp16 --json )" + options);
}

TEST_CASE("under bfp16 only GPT-2 has its head in bf16") {
  const Workshop gpt2;
  const std::string text = "--data data.txt --context 8 ";
  CHECK(loss_in_bfp16(gpt2, text) == loss_in_bfp16(gpt2, text + "--layer-format lm_head=bf16"));
  CHECK(loss_in_bfp16(gpt2, text) != loss_in_bfp16(gpt2, text + "--layer-format lm_head=bfp16"));
  const ChatWorkshop llama;
  const std::string chats = "--data chats.jsonl ";
  CHECK(loss_in_bfp16(llama, chats) == loss_in_bfp16(llama, chats + "--layer-format lm_head=bfp16"));
}

TEST_CASE_FIXTURE(ChatWorkshop, "--keep-best keeps the start if no step beats it") {
  const std::string harmful =
      adapt + "--lr 3 --validation-data chats.jsonl --validate-every 1 --keep-best --resume --out out ";
  CHECK(number_after(succeed(harmful + "--steps 2 --json"), R"("best_step":)") == 0);
  CHECK(holds(succeed(harmful + "--steps 3"), "Nothing improved"));
  const std::string eval = R"("$0" eval --model model --data chats.jsonl --json)";
  CHECK(succeed(eval + " --adapter out") == succeed(eval));
}

TEST_CASE_FIXTURE(ChatWorkshop, "one long example counts once in the memory estimate") {
  write_llama_config(R"("max_position_embeddings": 4096)");
  const auto chat = [](int length) {
    return fmt::format(R"({{"prompt": "?", "completion": "{}"}})", std::string(length, 'I')) + '\n';
  };
  const auto estimate = [&](int longest) {
    std::string chats = chat(longest);
    for (int i = 1; i < 512; ++i) chats += chat(1);
    folder.file("chats.jsonl", chats);
    return number_after(succeed(R"("$0" train --model model --data chats.jsonl --lora-rank 2 --batch 512 )"
                                "--steps 1 --threads 1 --overwrite --out out --json"),
                        R"("estimated_memory_bytes":)");
  };
  // A pass has over 512 x 10 tokens, and the long example adds 500.
  const double plain = estimate(1);
  const double with_long = estimate(501);
  CHECK(with_long > plain);
  CHECK(with_long < 1.1 * plain);
}

TEST_CASE_FIXTURE(ChatWorkshop, "frozen weights are packed once and a pass on the CPU copies none") {
  const xdna_gemm::Context cpu({.threads = 1});
  const xdna_gemm::Context sim(
      {.backend = xdna_gemm::Backend::sim, .design = {.tile = {16, 8, 16}, .columns = 1}});
  Batch batch;
  batch.add(std::vector<Token>{1, 2, 3, 4});
  for (const xdna_gemm::Context& context : {cpu, sim}) {
    const Parameters weights = load_frozen_weights(folder / "model", context);
    CHECK(std::ranges::all_of(weights.tensors(), &NamedTensor::is_vector));
    const Parameters wide = load_weights(folder / "model");
    Model model(weights, context);
    model.keep_weights();
    CHECK(model.loss(batch) == Model(wide, context).loss(batch));
    CHECK((context.cached_bytes() > 0) == (context.backend() == xdna_gemm::Backend::sim));
  }
}

}  // namespace
}  // namespace finetune
