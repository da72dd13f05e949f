// Chats on a simulated NPU whose block is 64x8x16.
#include "tests/finetune/workshop.hpp"

namespace finetune {
namespace {

struct LongerChats : ChatWorkshop {
  LongerChats() {
    std::string chats;
    for (int day = 0; day < 20; ++day)
      chats += fmt::format(R"({{"prompt": "?", "completion": "{}"}})", std::string(15 + day, 'I')) + '\n';
    folder.file("chats.jsonl", chats);
  }
};

const std::string tune_on_npu =
    R"("$0" train --model model --data chats.jsonl --threads 1 --lr 0.01 --lora-rank 2 )"
    "--tile 16x8x16 --columns 1 --json --backend ";

TEST_CASE_FIXTURE(LongerChats, "chats pad the NPU by at most a tenth unless it must run alone") {
  const std::string limited = succeed(tune_on_npu + "sim --steps 2 --out out");
  CHECK(number_after(limited, R"("padding_waste":)") <= 0.1);
  CHECK(number_after(limited, R"("npu":)") > number_after(limited, R"("cpu":)"));
  const std::string alone = succeed(tune_on_npu + "sim --steps 2 --out alone --npu-share 1");
  CHECK(number_after(alone, R"("padding_waste":)") > 0.1);
  CHECK(number_after(alone, R"("cpu":)") == 0);
  CHECK(number_after(succeed(tune_on_npu + "cpu --steps 1 --out cpu"), R"("padding_waste":)") == 0);
}

TEST_CASE_FIXTURE(LongerChats, "filled passes out of phase resume with their bits and have those of exact") {
  const std::string accumulating = "--accumulate 2 --save-every 9 ";
  succeed(tune_on_npu + "exact --steps 4 --out whole " + accumulating);
  succeed(tune_on_npu + "sim --steps 2 --out out " + accumulating);
  succeed(tune_on_npu + "sim --steps 4 --out out --resume " + accumulating);
  CHECK((read("out/adapter_model.safetensors") == read("whole/adapter_model.safetensors")));
}

}  // namespace
}  // namespace finetune
