// A scratch folder with a tiny random GPT-2 in model/ and a text in data.txt, where the real program runs.
#pragma once

#include <doctest/doctest.h>

#include "random.hpp"
#include "tests/support/process.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/support/tiny_tokenizer.hpp"
#include "train/model_folder.hpp"

namespace finetune {

using xdna_gemm::test::Outcome;

inline const std::string train =
    R"("$0" train --model model --data data.txt --batch 2 --context 8 --threads 1 )";

inline bool holds(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

inline double number_after(const std::string& text, std::string_view key) {
  REQUIRE(holds(text, key));
  return std::stod(text.substr(text.find(key) + key.size()));
}

struct Workshop {
  xdna_gemm::test::ScratchFolder folder;

  Workshop() {
    xdna_gemm::test::write_tiny_tokenizer(folder / "model");
    write_config();
    write_weights();
    std::string text;
    for (int line = 0; line < 12; ++line)
      text += fmt::format("{} boats came in on day {}.\n", line * line, line);
    folder.file("data.txt", text);
  }

  void write_weights(xdna_gemm::ElementType type = xdna_gemm::ElementType::f32) const {
    Random random(1);
    const Parameters weights(read_config(folder / "model"));
    for (const NamedTensor& tensor : weights.tensors()) {
      const MatrixView<float> matrix = tensor.values;
      for (float& value : std::span(matrix.data, matrix.rows * matrix.cols))
        value = static_cast<float>(random.uniform() - 0.5);
    }
    save_tensors(weights, folder / "model/model.safetensors", {}, type);
  }

  // Of two equal keys, the later wins.
  void write_config(std::string_view overrides = R"("n_inner": null)") const {
    folder.file(
        "model/config.json",
        fmt::format(R"({{"model_type": "gpt2", "n_layer": 2, "n_head": 2, "n_embd": 20, "n_positions": 16,
                                 "vocab_size": {}, {}}})",
                    xdna_gemm::test::tiny_end_of_text + 1, overrides));
  }

  std::string read(std::string_view name) const { return xdna_gemm::read_file(folder / name, 1 << 26); }

  // In the script, "$0" is the program.
  Outcome shell(const std::string& script) const {
    return xdna_gemm::test::run_process({"/bin/sh", "-c", script, XDNA_FINETUNE_PROGRAM}, folder.path());
  }

  std::string succeed(const std::string& script) const {
    const Outcome outcome = shell(script);
    INFO(script, "\n", outcome.err);
    REQUIRE(outcome.status == 0);
    return outcome.out;
  }

  void check_refused(const std::string& script, std::string_view cause, int status = 2) const {
    const Outcome outcome = shell(script);
    INFO(script, "\n", outcome.err);
    CHECK(outcome.status == status);
    CHECK(holds(outcome.err, cause));
  }
};

// The same with a tiny Llama in bf16 that speaks ChatML, and eight conversations in chats.jsonl.
struct ChatWorkshop : Workshop {
  ChatWorkshop() {
    xdna_gemm::test::write_tiny_chat_tokenizer(folder / "model");
    write_llama_config();
    write_weights(xdna_gemm::ElementType::bf16);
    std::string chats;
    for (int day = 0; day < 8; ++day)
      chats +=
          fmt::format(R"({{"prompt": "Day {}?", "completion": "{} boats"}})", day, std::string(day, 'I')) +
          '\n';
    folder.file("chats.jsonl", chats);
  }

  void write_llama_config(std::string_view overrides = R"("mlp_bias": false)") const {
    folder.file("model/config.json",
                fmt::format(R"({{"model_type": "llama", "num_hidden_layers": 2, "num_attention_heads": 4,
                                 "num_key_value_heads": 2, "hidden_size": 24, "intermediate_size": 40,
                                 "max_position_embeddings": 64, "vocab_size": 280, "eos_token_id": 273, {}}})",
                            overrides));
  }
};

inline const std::string tune =
    R"("$0" train --model model --data chats.jsonl --batch 2 --threads 1 --lr 0.01 )";

}  // namespace finetune
