#include "text/dataset.hpp"

#include <algorithm>
#include <string>

#include "tests/text/tiny.hpp"
#include "text/text_file.hpp"
#include "text/token_file.hpp"

namespace finetune::test {
namespace {

using namespace std::string_literals;

constexpr Token two_line_feeds = 262;

Tokens read_tokens(const std::filesystem::path& file, const Tokenizer& tokenizer,
                   const DataOptions& options = {}) {
  return read_dataset(file, tokenizer, ChatTemplate(file.parent_path(), tokenizer), options).tokens;
}

struct Data : Tiny {
  Tokens read(std::string_view name, std::string_view contents, const DataOptions& options = {}) const {
    return read_tokens(folder.file(name, contents), tokenizer, options);
  }
};

std::string token_file(int magic, int version, int count, std::string_view body) {
  const std::array<std::int32_t, 256> header{magic, version, count};
  return std::string(reinterpret_cast<const char*>(header.data()), sizeof header).append(body);
}

TEST_CASE_FIXTURE(Data, "a text is one document unless it is split at blank lines") {
  const DataOptions split{.split_blank_lines = true};
  CHECK(read("a.txt", "x\n\ny") == Tokens{eot, 'x', '\n', '\n', 'y'});
  CHECK(read("a.txt", "x\n\ny", split) == Tokens{eot, 'x', two_line_feeds, eot, 'y'});
  CHECK(read("a.txt", "x\n\n\ny\n\n", split) ==
        Tokens{eot, 'x', two_line_feeds, eot, '\n', 'y', two_line_feeds, eot});
}

TEST_CASE_FIXTURE(Data, "a table's column gives the tokens of the same documents in JSON Lines") {
  const Tokens expected = read("a.jsonl", R"({"text": "x, \"y\"; z\n\nq"})"
                                          "\n"
                                          R"({"text": "5\" b"})");
  const std::string cell = "\"x, \"\"y\"\"; z\n\nq\"";
  CHECK(read("a.csv", "id,text\n1," + cell + "\n2,\n\n3,5\" b") == expected);
  CHECK(read("a.CSV", "\ufeff\"text\";\"a,b\"\r\n" + cell + ";0,5\r\n5\" b;1\r\n") == expected);
  CHECK(read("a.csv", "sep=|\nid| text\n1|" + cell + "\n2|5\" b\n") == expected);
  CHECK(read("a.tsv", "a,b\tbody\n1\t" + cell + "\n2\t5\" b\n", {.text_column = "body"}) == expected);
  CHECK(read("a.csv", "ID, Text\n1, " + cell + "\n2, 5\" b") == expected);
  CHECK(read("a.jsonl", R"({"body": "x"})", {.text_column = "body"}) == Tokens{eot, 'x'});
  CHECK(read("a.csv", "x,y", {.kind = DataKind::text}) == Tokens{eot, 'x', ',', 'y'});
}

TEST_CASE_FIXTURE(Data, "a table that would be misread is refused with its line") {
  CHECK_ERROR(read("a.csv", "id,body\n1,x\n"), "'id', 'body'. Choose one with --text-column");
  CHECK_ERROR(read("a.csv", "text,text\n1,x\n"), "more than one column");
  CHECK_ERROR(read("a.csv", "id,text\n1,x\n2,x, y\n"), "line 3: found 3 cells under a header of 2");
  CHECK_ERROR(read("a.csv", "text\n\"x\ny\n"), "line 2: found a quote that is never closed");
  CHECK_ERROR(read("a.csv", "text\n\"x\" y\n"), "line 2: found text after a closing quote");
  CHECK_ERROR(read("a.txt", "x", {.text_column = "body"}), "--data-format csv");
}

TEST_CASE_FIXTURE(Data, "what only Python calls JSON is refused with its line and its fix") {
  const std::string good = R"({"text": "x"})"
                           "\n";
  for (const char* number : {"NaN", "Infinity", "-Infinity"})
    CHECK_ERROR(read("a.jsonl", good + R"({"text": "x", "score": )" + number + "}"),
                "line 2: found NaN or Infinity");
  for (const char* half : {R"(\ud83d)", R"(\ude00)", R"(\ud83d\u0041)"})
    CHECK_ERROR(read("a.jsonl", good + R"({"text": ")" + half + "\"}"), "line 2: found a lone surrogate");
}

TEST_CASE_FIXTURE(Data, "a byte order mark and other line ends change no token") {
  // Long enough, and of an odd period, for blocks to end inside a character and inside a line end.
  std::string clean;
  std::string windows = "\ufeff";
  for (int i = 0; i < 50000; ++i) {
    clean += "xé\n\n";
    windows += "xé\r\n\r\n";
  }
  for (const bool split : {false, true}) {
    CHECK(read("a.txt", windows, {.split_blank_lines = split}) ==
          read("a.txt", clean, {.split_blank_lines = split}));
  }
  CHECK(read("a.txt", "x\ry") == Tokens{eot, 'x', '\n', 'y'});
}

TEST_CASE_FIXTURE(Data, "text in another encoding is refused with the line and the fix") {
  CHECK_ERROR(read("a.txt", "x\r\n\r\ny\r\ncaf\xe9\r\n"), "a.txt, line 4: byte 0xe9 is not UTF-8. Save");
  CHECK_ERROR(read("a.txt", "x\n\ny\ncaf\xc3", {.split_blank_lines = true}), "line 4: byte 0xc3");
  CHECK_ERROR(read("a.txt", "\xff\xfex\0"s), "iconv -f UTF-16");
  CHECK_ERROR(read("a.jsonl", "{\0}\0"s), "line 1: found a zero byte");
  CHECK_ERROR(read("a.txt", "\ufeff"), "holds no text");
}

TEST_CASE_FIXTURE(Data, "each JSON line is a document") {
  const std::string lines =
      "\ufeff{\"id\": 1, \"text\": \"x\\r\\u00e9\"}\r\n \r\n{\"text\": \"\"}\n{\"text\": \"y\"}";
  const Tokens expected{eot, 'x', '\r', e_acute, eot, eot, 'y'};
  for (const char* name : {"a.jsonl", "a.NDJSON", "a.json"}) CHECK(read(name, lines) == expected);
  CHECK(read("a.txt", lines, {.kind = DataKind::json_lines}) == expected);
  CHECK(read("a.json", "\ufeff [{\"text\": \"x\"},\r\n {\"text\": \"y\"}]\n") == Tokens{eot, 'x', eot, 'y'});
  CHECK(read("a.jsonl", "{}", {.kind = DataKind::text}) == Tokens{eot, '{', '}'});
}

TEST_CASE_FIXTURE(Data, "a bad JSON line is named") {
  const std::string start = "{\"text\": \"x\"}\n\n";
  CHECK_ERROR(read("a.jsonl", start + R"({"text": "x)"), "a.jsonl, line 3: found JSON that is invalid");
  CHECK_ERROR(read("a.jsonl", start + R"({"text": "\ud800"})"), "line 3: found a lone surrogate");
  CHECK_ERROR(read("a.jsonl", start + R"({"body": "x"})"), R"(line 3: found no "text" field)");
  CHECK_ERROR(read("a.jsonl", start + R"({"text": null})"), "of type null");
  CHECK_ERROR(read("a.jsonl", start + R"({"text": 1e999})"), "line 3: found a number");
  CHECK_ERROR(read("a.jsonl", " " + std::string(100000, '[') + std::string(100000, ']')), "record 1");
  CHECK_ERROR(read("a.json", "[{\"text\": \"x\"},\n[]]"), "record 2: found an array");
  CHECK_ERROR(read("a.jsonl", "\n"), "holds no text");
}

TEST_CASE_FIXTURE(Data, "token files have the layout of llm.c") {
  const std::string bytes = token_file(20240520, 1, 2, "\x07\0\x02\x01"s);
  CHECK(read("a.bin", bytes) == Tokens{7, 258});
  write_token_file(folder / "b.bin", Tokens{7, 258});
  CHECK_ERROR(write_token_file(folder / "b.bin", Tokens{65536}), "token 65536 does not fit");
  CHECK(xdna_gemm::read_file(folder / "b.bin", 2000) == bytes);

  Tokens many(150001);
  for (std::size_t i = 0; i < many.size(); ++i) many[i] = static_cast<Token>(i % size);
  write_token_file(folder / "b.bin", many);
  CHECK(read_tokens(folder / "b.bin", tokenizer) == many);
}

TEST_CASE_FIXTURE(Data, "a bad token file says what was found and expected") {
  CHECK_ERROR(read("a.bin", "short"), "found 5 bytes, expected a header of 1024");
  CHECK_ERROR(read("a.bin", token_file(20240801, 7, 0, "")), "magic number 20240801, expected 20240520");
  CHECK_ERROR(read("a.bin", token_file(20240520, 2, 0, "")), "version 2, expected 1");
  CHECK_ERROR(read("a.bin", token_file(20240520, 1, -1, "")), "a count of -1");
  CHECK_ERROR(read("a.bin", token_file(20240520, 1, 2, "xyz")), "truncated: found 1027 bytes, expected 1028");
  CHECK_ERROR(read("a.bin", token_file(20240520, 1, 1, "xyz")), "too long");
  CHECK_ERROR(read("a.bin", token_file(20240520, 1, 2, "\x0f\x01\x10\x01")), "token 272 at position 1");
}

TEST_CASE_FIXTURE(Data, "a long text is read in pieces and gives the tokens of the whole") {
  // The reader looks for a cut from byte 65536 on. Runs of white space merge, so none may be cut.
  const std::string text = std::string(65534, '.') + "    \n\n\u00a0 x the\n\nx y";
  std::vector<std::size_t> sizes;
  for_each_piece(xdna_gemm::InputFile(folder.file("a.txt", text)), {.between_words = true},
                 [&](const TextPiece& piece) { sizes.push_back(piece.text.size()); });
  CHECK(sizes == std::vector<std::size_t>{65544, 9});
  CHECK(read_tokens(folder / "a.txt", tokenizer) == tokenizer.encode("<|endoftext|>" + text));

  folder.file("tokenizer_config.json", R"({"added_tokens_decoder": {"272": {"content": "x t"}}})");
  CHECK(std::ranges::count(read_tokens(folder / "a.txt", Tokenizer(folder.path())), 272) == 1);
}

TEST_CASE_FIXTURE(Data, "progress is reported inside a long document") {
  std::string text;
  while (text.size() < 2'200'000) text += " " + std::string(99, 'x');
  std::vector<std::uint64_t> reports;
  read("a.txt", text, {.progress = [&](std::uint64_t done_bytes, std::uint64_t total_bytes) {
         CHECK(total_bytes == text.size());
         reports.push_back(done_bytes);
       }});
  CHECK(reports == std::vector<std::uint64_t>{1'048'600, 2'097'200, 2'200'000});
}

}  // namespace
}  // namespace finetune::test
