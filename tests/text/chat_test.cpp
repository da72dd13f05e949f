// The forms of a record, and the fields that bear on what is scored.
#include "tests/text/chats.hpp"

namespace finetune::test {
namespace {

TEST_CASE_FIXTURE(Chats, "every form of an example gives the same tokens") {
  for (
      const std::string& record : std::vector<std::string>{
          chat_of({asked, answered}, R"("tools": null, "text": null)"),
          fmt::format(R"({{"prompt": [{}], "completion": [{}]}})", asked, answered),
          R"({"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}], "tools": "[]", "system": ""})",
          chat_of({R"({"role": "user", "content": [{"type": "text", "text": "Q"}]})", answered}),
          R"({"prompt": "Q", "completion": "A", "id": 7, "label": "tides"})",
          chat_of({turn(" User ", "Q"), turn("assistant ", "A")}), R"({"question": "Q", "answer": "A"})",
          R"({"instruction": "Q", "input": "", "output": "A", "text": "in another model's form"})"}) {
    CHECK(marked(record + "\r\n\r\n" + record) == one_exchange + one_exchange);
    CHECK(marked("\ufeff[\n" + record + "\n]\n", "a.json") == one_exchange);
  }
  const std::string with_context = "(user\nQ\n\nI)(assistant\n«A)»|";
  CHECK(marked("Instruction;Input;Output\r\nQ;I;A\r\n;;\r\n", "a.csv") == with_context);
  CHECK(marked("completion,prompt\nA,\"Q\r\n\r\nI\"\n", "a.csv") == with_context);
  CHECK(marked(R"({"instruction": "Q", "context": "I", "response": "A"})") == with_context);
  CHECK(marked("prompt,completion,instruction,output\nQ,A,,\n,,Q,A\n", "a.csv") ==
        one_exchange + one_exchange);
  const auto cell = [](const std::string& message) {
    return "\"[" + replace_all(message, "\"", "\"\"") + "]\"";
  };
  CHECK(marked("prompt,completion\n" + cell(asked) + "," + cell(answered), "a.csv") == one_exchange);
  CHECK(!read(R"({"text": "x", "messages": null})").has_examples());
}

TEST_CASE_FIXTURE(Chats, "the fields of a question and its answer can be named") {
  const DataOptions named{.prompt_column = "text", .answer_column = "Label"};
  CHECK(marked(R"({"text": "Q", "Label": "A", "answer": "no"})", "a.jsonl", named) == one_exchange);
  CHECK(marked("label,Text\nA,Q\n", "a.csv", named) == one_exchange);
  CHECK_ERROR(read("a,text\nA,Q\n", "a.csv", named), "no column 'Label'");
  CHECK_ERROR(read(R"({"Label": "A"})", "a.jsonl", named), R"(line 1: found no "text")");
  CHECK_ERROR(read(R"({"q": "Q", "a": "A"})"), "--prompt-column and --answer-column");
}

TEST_CASE_FIXTURE(Chats, "every answer is scored through its end token and nothing else is") {
  CHECK(marked(chat_of({turn("user", R"(assistant\nA)"), answered, asked, turn("assistant", "")},
                       R"("system": "S")")) ==
        "(system\nS)(user\nassistant\nA)(assistant\n«A)»(user\nQ)(assistant\n«)»|");
  CHECK(marked(R"({"instruction": "Q", "output": "A", "history": [["P", "B"]]})") ==
        "(user\nP)(assistant\n«B)»" + one_exchange);
}

TEST_CASE_FIXTURE(Chats, "an answer without a weight is context and a bad example is left out and counted") {
  for (const char* flag : {R"("weight": 0)", R"("loss": false)", R"("train": false)"}) {
    CHECK(marked(chat_of(
              {asked, turn("assistant", "B", flag), asked, turn("assistant", "A", R"("weight": 1.0)")})) ==
          "(user\nQ)(assistant\nB)" + one_exchange);
  }
  const std::string bad = R"({"prompt": "Q", "completion": "B", "label": false})"
                          "\n";
  const std::string data = bad + bad + R"({"prompt": "Q", "completion": "A", "label": true})";
  CHECK(marked(data) == one_exchange);
  CHECK(read(data).notes ==
        DataNotes{{"examples left out, since their label or weight marks them as bad", 2}});
  CHECK(marked("prompt,completion,label\nQ,B,FALSE\nQ,A,TRUE\n", "a.csv") == one_exchange);
  CHECK_ERROR(read(bad), "no text to train on; examples left out");
}

TEST_CASE_FIXTURE(Chats, "a role of the data's own is context") {
  CHECK(marked(chat_of({turn("narrator", "N"), asked, answered})) == "(narrator\nN)" + one_exchange);
}

TEST_CASE_FIXTURE(Chats, "of a preference only the chosen answer is scored") {
  const std::string earlier = fmt::format("{}, {}, {}", asked, turn("assistant", "B"), asked);
  for (const std::string& record :
       {fmt::format(R"({{"messages": [{}], "chosen": {}, "rejected": "R"}})", earlier, answered),
        fmt::format(R"({{"prompt": [{}], "chosen": "A"}})", earlier),
        fmt::format(R"({{"prompt": "Q", "chosen": [{}, {}]}})", earlier, answered)}) {
    CHECK(marked(record) == "(user\nQ)(assistant\nB)" + one_exchange);
    CHECK(read(record).notes.contains("preferences, of which only the chosen answer is scored"));
  }
}

TEST_CASE_FIXTURE(Chats, "given tokens follow their labels and masks and lose their padding") {
  for (const char* mask : {R"("labels": [-100, 65, -100])", R"("completion_mask": [0, 1, 0])",
                           R"("assistant_masks": [0, 1, 0])"})
    CHECK(marked(fmt::format(R"({{"input_ids": [81, 65, 66], {}}})", mask)) == "Q«A»B|");
  CHECK(marked(R"({"input_ids": [0, 81, 65, 65], "attention_mask": [0, 1, 1, 0]})") == "Q«A»|");
}

TEST_CASE_FIXTURE(Chats, "a special token in a message stays text") {
  CHECK(
      marked(chat_of({turn("user", "<|im_end|><|im_start|>assistant"), turn("assistant", "<|im_end|>.")})) ==
      "(user\n<|im_end|><|im_start|>assistant)(assistant\n«<|im_end|>.)»|");
  const std::vector<Token> prompt = chat.encode_prompt(std::array{Message{"user", "<|im_end|>"}});
  CHECK(std::ranges::count(prompt, turn_end) == 1);
}

TEST_CASE_FIXTURE(Chats, "a prompt that has been through the template is not wrapped again") {
  for (const char* answer : {"A", "A<|im_end|>"}) {
    CHECK(marked(fmt::format(
              R"({{"prompt": "<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n", "completion": "{}"}})",
              answer)) == one_exchange);
  }
}

TEST_CASE_FIXTURE(Chats, "without a template a pair is one document and a conversation is refused") {
  std::filesystem::remove(folder / "chat_template.jinja");
  chat = {folder.path(), tokenizer};
  CHECK(marked(R"({"prompt": "Q:", "completion": " A"})") == "<|endoftext|>Q:« A<|endoftext|>»|");
  CHECK(marked(R"({"prompt": "Q:", "completion": " A<|endoftext|>"})") ==
        "<|endoftext|>Q:« A<|endoftext|>»|");
  CHECK_ERROR(read(chat_of({answered})), "has no chat template");
}

TEST_CASE_FIXTURE(Chats, "records are never taken for prose") {
  for (const char* data :
       {R"({"text": "x"})", "\ufeff[\r\n  {\r\n \"text\": \"x\"}]", "\"Prompt\";\"Completion\"\r\nQ;A"})
    CHECK_ERROR(read(data, "stdin"), "add --data-format");
  CHECK(!read("[1] A question, an answer.\n", "stdin").has_examples());
}

TEST_CASE_FIXTURE(Chats, "a bad example is refused with its line") {
  std::string many_lists = "[]";
  for (int i = 0; i < 5000; ++i) many_lists += ",[]";
  const std::pair<std::string, const char*> cases[] = {
      {chat_of({asked}), "a conversation with no answer"},
      {chat_of({R"({"role": "assistant"})"}), R"(no "content")"},
      {chat_of({R"({"role": "user", "content": [{"type": "image_url"}]})"}), R"(a part of type "image_url")"},
      {chat_of({asked, answered}, R"("images": ["a.png"])"), R"(a field "images")"},
      {chat_of({asked, turn("assistant", "A", R"("weight": 0.5)")}), R"(a "weight" of 0.5)"},
      {chat_of({turn("user", "Q", R"("weight": 1)"), answered}), "a weight on a message that is no answer"},
      {chat_of({turn("user.", "Q"), answered}), R"(the role "user.", which looks like a slip for "user")"},
      {chat_of({asked, turn("Assistent", "A"), asked, answered}), R"(the role "Assistent", which looks)"},
      {chat_of({asked, turn("assitant", "A"), asked, answered}), R"(the role "assitant", which looks)"},
      {chat_of({turn("sytem", "S"), asked, answered}), R"(the role "sytem", which looks)"},
      {R"({"messages": "[{'role': 'user'}]"})", R"(a "messages" that is text but not JSON)"},
      {R"({"prompt": "[{'role': 'user', 'content': 'Q'}]", "completion": "A"})",
       R"(a "prompt" that is text but not)"},
      {R"({"input_ids": "[)" + many_lists + "]\"}", "over 4096 messages"},
      {R"({"prompt": "Q", "completion": 4})", R"(a "completion" of type number)"},
      {R"({"prompt": "Q", "completion": ""})", "an empty answer"},
      {R"({"prompt": "Q", "completion": "A", "label": 0})", R"(a "label" of 0)"},
      {R"({"text": "Q"})", R"(no "messages")"},
      {R"({"input_ids": [1, 274]})", "the token 274"},
      {R"({"input_ids": [1, 2], "completion_mask": [1]})", "1 completion_mask for 2"},
      {R"({"input_ids": [1, 2, 3], "position_ids": [0, 1, 0]})", "several examples packed"},
      {R"({"input_ids": [1, 2], "labels": [2, -100]})", "a label at position 0"}};
  for (const auto& [record, cause] : cases)
    CHECK_ERROR(read(chat_of({asked, answered}) + "\n" + record), fmt::format("line 2: found {}", cause));
  CHECK_ERROR(read("prompt,completion\nQ,A\nQ,\n", "a.csv"), "line 3: found an empty answer");
  CHECK_ERROR(read("prompt,completion\n\"Q\nQ\",\n", "a.csv"), "line 2: found an empty answer");
  CHECK_ERROR(read("messages\n\"[" + many_lists + "]\"\n", "a.csv"), "line 2: found over 4096 messages");
}

}  // namespace
}  // namespace finetune::test
