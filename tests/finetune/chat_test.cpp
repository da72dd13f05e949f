#include "tests/finetune/workshop.hpp"
#include "train/adapter.hpp"

namespace finetune {
namespace {

TEST_CASE_FIXTURE(ChatWorkshop, "a model that is tuned on chats names the token that ends a turn") {
  write_llama_config(R"("eos_token_id": 271)");
  succeed(tune + "--steps 1 --out whole");
  succeed(tune + "--steps 1 --lora-rank 2 --out adapter");
  succeed(R"("$0" merge --model model --adapter adapter --out merged)");
  for (const char* saved : {"whole", "adapter", "merged"})
    CHECK(read_end_tokens(folder / saved) == std::vector<Token>{273, 271});
  std::filesystem::remove(folder / "merged/generation_config.json");
  CHECK(read_end_tokens(folder / "merged") == std::vector<Token>{273, 271});
}

TEST_CASE_FIXTURE(ChatWorkshop,
                  "an adapter trains the row of an end token only if the model does not stop at it") {
  write_llama_config(R"("eos_token_id": [271, 273])");
  succeed(tune + "--steps 1 --lora-rank 2 --out known");
  CHECK(!holds(read("known/adapter_config.json"), "trainable_token_indices"));
  write_llama_config(R"("eos_token_id": 271)");
  succeed(tune + "--steps 1 --adapter known --out new");
  CHECK(number_after(read("new/adapter_config.json"), "\"lm_head\": [") == 273);
}

TEST_CASE_FIXTURE(ChatWorkshop, "an end token that was never trained starts as the model's own") {
  write_llama_config(R"("eos_token_id": 271)");
  const Parameters weights = load_weights(folder / "model");
  const MatrixView<float> head = weights.head.weight.wide;
  const auto starts_as = [&](Token token) {
    succeed(
        R"("$0" train --model model --data chats.jsonl --lr 0 --steps 1 --lora-rank 2 --out out --overwrite)");
    const Parameters adapter = load_adapter(folder / "out", weights.config());
    return std::equal(&head(token, 0), &head(token + 1, 0), adapter.token_rows.data);
  };
  CHECK(starts_as(273));
  std::copy_n(&head(272, 0), head.cols, &head(273, 0));
  save_tensors(weights, folder / "model/model.safetensors");
  CHECK(starts_as(271));
}

// No adapter of the blocks can rank a token above another that has the same row.
TEST_CASE_FIXTURE(ChatWorkshop, "a base model under LoRA learns to stop") {
  write_llama_config(R"("eos_token_id": 271)");
  const Parameters weights = load_weights(folder / "model");
  const MatrixView<float> head = weights.head.weight.wide;
  std::copy_n(&head(272, 0), head.cols, &head(273, 0));
  save_tensors(weights, folder / "model/model.safetensors");
  folder.file("chats.jsonl", R"({"prompt": "Q", "completion": "A"})");
  succeed(R"("$0" train --model model --data chats.jsonl --batch 1 --threads 1 --lr 0.01 --steps 60 )"
          "--lora-rank 4 --out out");
  CHECK(succeed(R"("$0" generate --model model --adapter out --chat --prompt Q --temperature 0)") == "A\n");
}

TEST_CASE_FIXTURE(ChatWorkshop, "an adapter's own template is used and is saved with what is made from it") {
  succeed(tune + "--steps 1 --lora-rank 2 --out adapter");
  const std::string own = "Own" + read("model/chat_template.jinja");
  folder.file("adapter/chat_template.jinja", own);
  CHECK(holds(succeed(R"("$0" show --model model --adapter adapter --data chats.jsonl)"), "Own<|im_start|>"));
  succeed(tune + "--steps 1 --adapter adapter --out further");
  succeed(R"("$0" merge --model model --adapter adapter --out merged)");
  CHECK(read("further/chat_template.jinja") == own);
  CHECK(read("merged/chat_template.jinja") == own);
}

TEST_CASE_FIXTURE(ChatWorkshop, "only templates need Python") {
  const std::string show = R"(XDNA_FINETUNE_PYTHON=./none "$0" show --model model --data )";
  folder.file("ids.jsonl", R"({"input_ids": [81, 65]})");
  succeed(show + "data.txt && " + show + "ids.jsonl");
  succeed(R"(XDNA_FINETUNE_PYTHON=./none "$0" generate --model model --tokens 1)");
  check_refused(show + "chats.jsonl", "needs Python 3.10 or later, but ./none cannot be run");
  check_refused(show + "/dev/stdin <chats.jsonl", "add --data-format jsonl");
}

}  // namespace
}  // namespace finetune
