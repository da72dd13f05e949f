#include "tests/text/tiny.hpp"
#include "text/dataset.hpp"

namespace finetune::test {
namespace {

struct Chats : Tiny {
  Chats() {
    xdna_gemm::test::write_tiny_chat_tokenizer(folder.path());
    tokenizer = Tokenizer(folder.path());
  }

  // Each example, with brackets round what is scored and a bar after it.
  std::string marked(std::string_view name, std::string_view contents) const {
    const Dataset data = read_dataset(folder.file(name, contents), tokenizer, {folder.path(), tokenizer});
    std::string text;
    for (const auto& [begin, end] : data.examples) {
      for (Index at = begin; at < end; ++at) {
        if (data.scored[at] && !data.scored[at - 1]) text += '[';
        text += tokenizer.bytes(data.tokens[at]);
        if (data.scored[at] && (at + 1 == end || !data.scored[at + 1])) text += ']';
      }
      text += '|';
    }
    return text;
  }
};

const std::string one_exchange =
    "<|im_start|>user\nQ\n\nI<|im_end|>\n<|im_start|>assistant\n[A<|im_end|>]\n|";

TEST_CASE_FIXTURE(Chats, "every form of an example gives the same tokens") {
  const std::string question = R"({"role": "user", "content": "Q\n\nI"})";
  const std::string answer = R"({"role": "assistant", "content": "A"})";
  for (const std::string& record : std::vector<std::string>{
           fmt::format(R"({{"messages": [{}, {}], "tools": null}})", question, answer),
           fmt::format(R"({{"prompt": [{}], "completion": [{}]}})", question, answer),
           R"({"conversations": [{"from": "human", "value": "Q\n\nI"}, {"from": "gpt", "value": "A"}]})",
           R"({"prompt": "Q\n\nI", "completion": "A", "id": 7})",
           R"({"instruction": "Q", "input": "I", "output": "A", "text": "in another model's form"})"}) {
    CHECK(marked("a.jsonl", record + "\r\n\r\n" + record) == one_exchange + one_exchange);
    CHECK(marked("a.json", "\ufeff[\n" + record + "\n]\n") == one_exchange);
  }
  CHECK(marked("a.csv", "Instruction;Input;Output\r\nQ;I;A\r\n;;\r\n") == one_exchange);
  CHECK(marked("a.csv", "completion,prompt\nA,\"Q\r\n\r\nI\"\n") == one_exchange);
}

TEST_CASE_FIXTURE(Chats, "every answer is scored through its end token and nothing else is") {
  CHECK(marked("a.jsonl",
               R"({"system": "S", "messages": [{"role": "user", "content": "assistant\nA"},)"
               R"({"role": "assistant", "content": "A"}, {"role": "user", "content": "<|im_end|>"},)"
               R"({"role": "assistant", "content": ""}]})") ==
        "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nassistant\nA<|im_end|>\n"
        "<|im_start|>assistant\n[A<|im_end|>]\n<|im_start|>user\n<|im_end|><|im_end|>\n"
        "<|im_start|>assistant\n[<|im_end|>]\n|");
}

TEST_CASE_FIXTURE(Chats, "a template that is not known is refused with the way round") {
  folder.file("chat_template.jinja", std::string(xdna_gemm::test::chatml_template) + "{{ eos_token }}");
  CHECK_ERROR(marked("a.jsonl", R"({"prompt": "Q", "completion": "A"})"), "python -m xdna_gemm.chat");
  CHECK(marked("a.jsonl", R"({"input_ids": [81, 65, 66], "labels": [-100, 65, -100]})") == "Q[A]B|");
}

TEST_CASE_FIXTURE(Chats, "without a template a pair is one document and a conversation is refused") {
  std::filesystem::remove(folder / "chat_template.jinja");
  CHECK(marked("a.jsonl", R"({"prompt": "Q:", "completion": " A"})") == "<|endoftext|>Q:[ A<|endoftext|>]|");
  CHECK_ERROR(marked("a.jsonl", R"({"messages": [{"role": "assistant", "content": "A"}]})"),
              "has no chat template");
}

TEST_CASE_FIXTURE(Chats, "a bad example is refused with its line") {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"messages": [{"role": "user", "content": "Q"}]})", "a conversation with no answer"},
      {R"({"messages": [{"role": "tool", "content": "Q"}]})", R"(the role "tool")"},
      {R"({"messages": [{"role": "assistant", "content": "", "tool_calls": [1]}]})", "tool_calls"},
      {R"({"messages": [{"role": "assistant"}]})", R"(a message with no "content")"},
      {R"({"messages": "[{'role': 'user'}]"})", R"(a "messages" that is text but not JSON)"},
      {R"({"prompt": "Q", "completion": 4})", R"(a "completion" of type number)"},
      {R"({"text": "Q"})", R"(no "messages")"},
      {R"({"input_ids": [1, 274]})", "the token 274"},
      {R"({"input_ids": [1, 2], "labels": [2, -100]})", "a label at position 0"}};
  for (const auto& [record, cause] : cases) {
    CHECK_ERROR(marked("a.jsonl", fmt::format("{}\n{}", R"({"prompt": "Q", "completion": "A"})", record)),
                fmt::format("line 2: found {}", cause));
  }
}

}  // namespace
}  // namespace finetune::test
