// tests/peers/test_byte_fallback.py compares these rules with Transformers.
#include <algorithm>

#include "tests/support/tiny_pieces.hpp"
#include "tests/text/tiny.hpp"
#include "text/dataset.hpp"

namespace finetune::test {
namespace {

struct Pieces {
  enum : Token { space = 256, a, acute, space_a, aa, acute_space, aaaa, end };

  Tokenizer with(std::string_view from = "null", std::string_view to = "null",
                 std::string_view settings =
                     R"({"eos_token": "</s>", "tokenizer_class": "PreTrainedTokenizerFast"})") const {
    folder.file("tokenizer.json", replace_all(xdna_gemm::test::tiny_pieces_json(), from, to));
    folder.file("tokenizer_config.json", settings);
    return Tokenizer(folder.path());
  }

  xdna_gemm::test::ScratchFolder folder;
};

TEST_CASE_FIXTURE(Pieces, "characters merge across spaces and unknown ones fall back to bytes") {
  CHECK(with().encode("a é a日</s>a") ==
        Tokens{space_a, space, acute_space, a, 0xe6, 0x97, 0xa5, end, space_a});
  CHECK(with().encode("").empty());
  CHECK(!with().may_cut_between_words());
}

TEST_CASE_FIXTURE(Pieces, "the class of Llama has rules of its own unless the model is one that ignores it") {
  const char* const llama = R"({"tokenizer_class": "LlamaTokenizer"})";
  CHECK(with("null", "null", llama).encode(" a</s>a") == Tokens{space_a, end, a});
  folder.file("config.json", R"({"model_type": "phi3"})");
  CHECK(with("null", "null", llama).encode(" a</s>a") == Tokens{space, space_a, end, space_a});
}

TEST_CASE_FIXTURE(Pieces, "decoding drops the added space unless the tokens continue a text") {
  const Tokenizer tokenizer = with();
  const Tokens tokens{-1, space_a, space_a, 0xe6, 0x97, 0xa5, acute_space, end};
  for (const bool continues : {false, true}) {
    const std::string expected = continues ? " a a日é </s>" : "a a日é </s>";
    CHECK(tokenizer.decode(tokens, continues) == expected);
    DecodeStream stream(tokenizer, continues);
    std::string streamed;
    for (const Token token : tokens) streamed += stream.next(token);
    CHECK(streamed == expected);
  }
}

TEST_CASE_FIXTURE(Pieces, "a text with no spaces is merged in pieces where no merge joins them") {
  std::string text;
  while (text.size() < 1000) text += "aaaaé";
  std::size_t words = 0;
  Tokens tokens;
  with().append_encoded(text, tokens, [&](std::size_t) { ++words; });
  CHECK(words == text.size() / 3);
  CHECK(std::ranges::count(tokens, aaaa) == std::ssize(text) / 6);
}

TEST_CASE_FIXTURE(Pieces, "a template whose end token the tokenizer does not find is refused") {
  const Tokenizer tokenizer = with(R"("normalized": false)", R"("normalized": true)");
  folder.file("chat_template.jinja", "{% for m in messages %}{{ m.content }}</s>{% endfor %}");
  CHECK_ERROR(read_dataset(folder.file("a.jsonl", R"({"prompt": "Q", "completion": "A"})"), tokenizer,
                           {folder.path(), tokenizer}),
              "line 1: the tokenizer does not find the end token");
}

TEST_CASE_FIXTURE(Pieces, "what bears on the tokens and is not built is refused by name") {
  CHECK_ERROR(with("Prepend", "Precompiled"), R"(normalizer is "Precompiled")");
  CHECK_ERROR(with(R"("String": " ")", R"("Regex": " +")"), R"(normalizer is "Replace")");
  CHECK_ERROR(with("null", R"({"type": "Digits"})"), R"(pre_tokenizer is "Digits")");
  CHECK_ERROR(with("null", R"({"type": "Metaspace", "replacement": "_"})"), R"(is "Metaspace")");
  CHECK_ERROR(with("true, \"vocab", "false, \"vocab"), "pre_tokenizer is null");
  CHECK_ERROR(with("\"vocab", "\"ignore_merges\": true, \"vocab"), "ignore_merges is true");
  CHECK_ERROR(with("<0xE6>", "other"), "byte 0xe6");
  std::filesystem::rename(folder / "tokenizer.json", folder / "tokenizer.model");
  CHECK_ERROR(Tokenizer(folder.path()), "Load its tokenizer.model in Transformers");
}

}  // namespace
}  // namespace finetune::test
