// The input is a letter for the kind of data (c: CSV, j: JSON), and then the file.
#include <algorithm>

#include "tests/fuzz/input_files.hpp"
#include "tests/fuzz/properties.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/support/tiny_tokenizer.hpp"
#include "text/dataset.hpp"

namespace xdna_gemm::fuzz {
namespace {

const finetune::Tokenizer& chat_tokenizer() {
  static const finetune::Tokenizer tokenizer = [] {
    test::write_tiny_chat_tokenizer(scratch() / "chat");
    return finetune::Tokenizer(scratch() / "chat");
  }();
  return tokenizer;
}

std::vector<std::string> chat_seeds() {
  return {
      R"(j[{"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b", "weight": 1}]},
               {"conversations": [{"from": "gpt", "value": "\u00e9"}], "system": "c", "tools": "[]"}])",
      R"(j{"prompt": [], "completion": [{"role": "assistant", "content": [{"type": "text", "text": "a"}]}]})",
      R"(j{"question": "a", "chosen": "b", "history": [["c", "d"]], "label": true})",
      "cinstruction,input,output\r\nthe,,\"a\nb\"\r\n",
      R"(j{"input_ids": [1, 2, 3], "labels": [-100, -100, 3], "attention_mask": [0, 1, 1]})"};
}

bool run_chat(std::string_view input) {
  if (input.empty()) return false;
  const finetune::Tokenizer& tokenizer = chat_tokenizer();
  static const finetune::ChatTemplate chat(scratch() / "chat", tokenizer);  // so that the helper starts once
  finetune::Dataset data;
  const auto read = [&] {
    data =
        read_dataset(scratch().file("in.chat", input.substr(1)), tokenizer, chat,
                     {.kind = input[0] == 'c' ? finetune::DataKind::table : finetune::DataKind::json_lines});
  };
  if (refusal(read)) return false;
  require(std::ranges::min(data.tokens) >= 0 && std::ranges::max(data.tokens) < tokenizer.size(),
          "every token is in the vocabulary");
  for (const auto& [begin, end] : data.examples) {
    require(!data.scored.at(begin) &&
                std::count(data.scored.begin() + begin, data.scored.begin() + end, true) > 0,
            "an example has a token to score, which is not its first");
  }
  return true;
}

}  // namespace

const Target chat_target{"chat", chat_seeds, run_chat, true};

}  // namespace xdna_gemm::fuzz
