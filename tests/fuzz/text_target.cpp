// The input is a letter for the kind of text (c: CSV, j: JSON Lines, s: split at blank lines), and then the
// file.
#include "support/utf8.hpp"
#include "tests/fuzz/input_files.hpp"
#include "tests/fuzz/properties.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/support/tiny_tokenizer.hpp"
#include "text/dataset.hpp"
#include "text/unicode.hpp"

namespace xdna_gemm::fuzz {
namespace {

using finetune::DataKind;
using finetune::replace_all;
using finetune::Token;

const finetune::Tokenizer& data_tokenizer() {
  static const finetune::Tokenizer tokenizer = [] {
    test::write_tiny_tokenizer(scratch() / "tiny");
    return finetune::Tokenizer(scratch() / "tiny");
  }();
  return tokenizer;
}

std::vector<std::string> text_seeds() {
  const std::string text =
      "\xEF\xBB\xBFthe caf\u00e9's aaaaa1\r\n\r\n  \u4e2d\U0001F600<|endoftext|>\rend\n\n";
  return {"t" + text, "s" + text, "cid,text\r\n1,\"a, \"\"b\"\"\nc\"\n2,d\n",
          R"(j{"id": [1, {"text": 2.5}], "text": "the \u00e9\ud83d\ude00\r"})"
          "\n\n"
          R"({"text": ""})"};
}

// What docs/training-data.md says that a text file's tokens spell.
std::string documents_of(std::string_view file, bool split_blank_lines) {
  if (file.starts_with("\xEF\xBB\xBF")) file.remove_prefix(3);
  const std::string text = replace_all(replace_all(std::string(file), "\r\n", "\n"), "\r", "\n");
  return "<|endoftext|>" + (split_blank_lines ? replace_all(text, "\n\n", "\n\n<|endoftext|>") : text);
}

bool check_text(std::string_view file, const finetune::DataOptions& options) {
  static const finetune::ChatTemplate no_template(scratch() / "tiny", data_tokenizer());
  std::vector<Token> tokens;
  const auto read = [&] {
    tokens = read_dataset(scratch().file("in.txt", file), data_tokenizer(), no_template, options).tokens;
  };
  const bool refused = refusal(read).has_value();
  if (options.kind != DataKind::text) {
    require(refused || tokens.size() > 1, "there is something to score");
    return !refused;
  }
  const std::string expected = documents_of(file, options.split_blank_lines);
  const bool is_text = expected != "<|endoftext|>" && file.find('\0') == std::string_view::npos &&
                       xdna_gemm::replace_invalid_utf8(file) == file;
  require(refused != is_text, "UTF-8 text is accepted, and nothing else");
  require(refused || data_tokenizer().decode(tokens) == expected, "the tokens spell the text");
  return !refused;
}

bool run_text(std::string_view input) {
  if (input.empty()) return false;
  const DataKind structured = input[0] == 'j' ? DataKind::json_lines : DataKind::table;
  const bool is_plain = input[0] != 'j' && input[0] != 'c';
  return check_text(input.substr(1),
                    {.split_blank_lines = input[0] == 's', .kind = is_plain ? DataKind::text : structured});
}

}  // namespace

const Target text_target{"text", text_seeds, run_text, true};

}  // namespace xdna_gemm::fuzz
