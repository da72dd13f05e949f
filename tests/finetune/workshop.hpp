// A scratch folder with a tiny random GPT-2 in model/ and a text in data.txt, where the real program runs.
#pragma once

#include <doctest/doctest.h>

#include "tests/support/process.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/support/tiny_tokenizer.hpp"
#include "train/model_folder.hpp"
#include "train/random.hpp"

namespace gpt2 {

using xdna_gemm::test::Outcome;

inline const std::string train =
    R"("$0" train --model model --data data.txt --batch 2 --context 8 --threads 1 )";

inline bool holds(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

struct Workshop {
  xdna_gemm::test::ScratchFolder folder;

  Workshop() {
    xdna_gemm::test::write_tiny_tokenizer(folder / "model");
    write_config();
    Random random(1);
    const Parameters weights(read_config(folder / "model"));
    for (const NamedTensor& tensor : weights.tensors()) {
      for (float& value : std::span(tensor.view.data, tensor.view.rows * tensor.view.cols)) {
        value = static_cast<float>(random.uniform() - 0.5);
      }
    }
    save_tensors(weights, folder / "model/model.safetensors");
    std::string text;
    for (int line = 0; line < 12; ++line)
      text += fmt::format("{} boats came in on day {}.\n", line * line, line);
    folder.file("data.txt", text);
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

}  // namespace gpt2
