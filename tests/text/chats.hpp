// The tiny tokenizer with a chat template, and examples as text that is easy to compare.
#pragma once

#include <fmt/ranges.h>

#include <algorithm>

#include "tests/text/tiny.hpp"
#include "text/dataset.hpp"
#include "text/unicode.hpp"

namespace finetune::test {

struct Chats : Tiny {
  Chats() {
    xdna_gemm::test::write_tiny_chat_tokenizer(folder.path());
    tokenizer = Tokenizer(folder.path());
    chat = {folder.path(), tokenizer};
  }

  // In `source`, {( and )} stand for the tokens that start and end a turn.
  void use_template(std::string_view source) {
    folder.file("chat_template.jinja",
                replace_all(replace_all(source, "{(", "<|im_start|>"), ")}", "<|im_end|>"));
    chat = {folder.path(), tokenizer};
  }

  Dataset read(std::string_view contents, std::string_view name = "a.jsonl",
               const DataOptions& options = {}) const {
    return read_dataset(folder.file(name, contents), tokenizer, chat, options);
  }

  // Each example, with ( and ) for those tokens, « and » round what is scored, and a bar after it.
  std::string marked(std::string_view contents, std::string_view name = "a.jsonl",
                     const DataOptions& options = {}) const {
    const Dataset data = read(contents, name, options);
    std::string text;
    for (const auto& [begin, end] : data.examples) {
      for (Index at = begin; at < end; ++at) {
        const Token token = data.tokens[at];
        if (data.scored[at] && !data.scored[at - 1]) text += "«";
        text += token == turn_start ? "(" : token == turn_end ? ")" : tokenizer.bytes(token);
        if (data.scored[at] && (at + 1 == end || !data.scored[at + 1])) text += "»";
      }
      text += '|';
    }
    return replace_all(replace_all(text, ")»\n", ")»"), ")\n", ")");
  }

  static constexpr Token turn_start = 272;
  static constexpr Token turn_end = 273;
  ChatTemplate chat{folder.path(), tokenizer};
};

inline std::string turn(std::string_view role, std::string_view content, std::string_view more = "") {
  return fmt::format(R"({{"role": "{}", "content": "{}"{}{}}})", role, content, more.empty() ? "" : ", ",
                     more);
}

inline std::string chat_of(const std::vector<std::string>& turns, std::string_view more = "") {
  return fmt::format(R"({{"messages": [{}]{}{}}})", fmt::join(turns, ", "), more.empty() ? "" : ", ", more);
}

inline const std::string asked = turn("user", "Q");
inline const std::string answered = turn("assistant", "A");
inline const std::string one_exchange = "(user\nQ)(assistant\n«A)»|";

}  // namespace finetune::test
