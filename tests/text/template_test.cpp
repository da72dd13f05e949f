// Small templates with the habits of real ones. tests/peers/test_chat.py has real ones.
#include "tests/text/chats.hpp"

namespace finetune::test {
namespace {

// Round the Jinja for one message `m`.
std::string template_of(std::string_view content, std::string_view after_prompt = "") {
  return fmt::format(
      "{{% for m in messages %}}{{({{{{ m.role }}}}:{})}}{{% endfor %}}"
      "{{% if add_generation_prompt %}}{{(assistant:{}{{% endif %}}",
      content, after_prompt);
}

const std::string tool = R"({"name": "tide", "about": "T"})";
const std::vector<std::string> calls{
    chat_of(
        {asked,
         R"({"role": "assistant", "tool_calls": [{"function": {"name": "tide", "arguments": "{\"z\": 1, \"a\": 2}"}}]})",
         turn("tool", "R"), answered},
        R"("tools": [{"type": "function", "function": )" + tool + "}]"),
    chat_of(
        {asked, turn("assistant", "", R"("function_call": {"name": "tide", "arguments": {"z": 1, "a": 2}})"),
         turn("function", "R"), answered},
        R"("functions": [)" + tool + "]"),
    R"({"conversations": [{"from": "human", "value": "Q"}, )"
    R"({"from": "function_call", "value": "{\"name\": \"tide\", \"arguments\": {\"z\": 1, \"a\": 2}}"}, )"
    R"({"from": "observation", "value": "R"}, {"from": "gpt", "value": "A"}], "tools": "[{\"name\": \"tide\", \"about\": \"T\"}]"})"};

TEST_CASE_FIXTURE(Chats, "tool calls are scored and their results are context") {
  // The second wants arguments as text.
  for (const char* call : {"{{ c.function.name }}{{ c.function.arguments | tojson }}",
                           "{{ c.function.name + c.function.arguments }}"}) {
    use_template(
        "{% for t in tools or [] %}{{ t.function | tojson }}{% endfor %}" +
        template_of(fmt::format("{{{{ m.content }}}}{{% for c in m.tool_calls %}}{}{{% endfor %}}", call)));
    for (const std::string& record : calls)
      CHECK(marked(record) ==
            tool + R"x((user:Q)(assistant:«tide{"z": 1, "a": 2})»(tool:R)(assistant:«A)»|)x");
  }
}

TEST_CASE_FIXTURE(Chats, "a template without tools refuses them") {
  for (const std::string& record : calls)
    CHECK_ERROR(read(record), "line 1: this chat template has no tools");
  CHECK_ERROR(read(chat_of({asked, turn("assistant", "", R"("function_call": {"name": "tide"})")})),
              "has no tools");
}

TEST_CASE_FIXTURE(Chats, "a template gets its arguments and a clock that stands still") {
  const std::string thought = "{% if enable_thinking is false %}<think></think>{% endif %}";
  use_template("{{ strftime_now('%Y') }}" +
               template_of("{% if m.role == 'assistant' %}<think></think>{% endif %}{% generation %}{{ "
                           "m.content }}{% endgeneration %}",
                           thought));
  CHECK(marked(chat_of({asked, answered})) == "2024(user:Q)(assistant:«<think></think>A)»|");
  CHECK(marked(chat_of({asked, answered}, R"("chat_template_kwargs": {"enable_thinking": false})")) ==
        "2024(user:Q)(assistant:<think></think>«A)»|");
}

TEST_CASE_FIXTURE(Chats, "the blank line that ends a prompt is not scored") {
  use_template(template_of("\n\n{{ m.content }}", "\n\n"));
  CHECK(marked(chat_of({asked, answered})) == "(user:\n\nQ)(assistant:\n\n«A)»|");
}

TEST_CASE_FIXTURE(Chats, "the last answer keeps its reasoning where a template would delete it") {
  const std::string reasoned = turn("assistant", R"(<think>\nR\n</think>\n\nA)");
  const std::string in_field = turn("assistant", "A", R"("reasoning_content": "R")");
  CHECK_ERROR(read(chat_of({asked, in_field})), "leaves out the reasoning of message 2");
  use_template(template_of("{{ m.content.split('</think>')[-1] | trim }}", "<think>\n"));
  for (const std::string& answer : {reasoned, in_field}) {
    const std::string record = chat_of({asked, answer, asked, answer});
    CHECK(marked(record) == "(user:Q)(assistant:«A)»(user:Q)(assistant:<think>\n«R\n</think>\n\nA)»|");
    CHECK(read(record).notes == DataNotes{{"earlier answers whose reasoning the template leaves out", 1}});
  }
}

TEST_CASE_FIXTURE(Chats, "a system prompt is kept or its loss is the cause of a refusal") {
  const std::string record = chat_of({turn("system", "S"), asked, answered, asked, answered});
  use_template(
      "{% for m in messages if m.role != 'system' %}{% if m.role == 'user' %}{("
      "{% if loop.last and messages[0].role == 'system' %}{{ messages[0].content }}/{% endif %}"
      "{{ m.content }}{({% else %}{{ m.content }})}{% endif %}{% endfor %}");
  CHECK(marked(record) == "(Q(«A)»(S/Q(«A)»|");
  use_template(template_of("{{ m.content if m.role != 'system' }}"));
  CHECK_ERROR(read(record), "leaves out the text of message 1 (system)");
}

TEST_CASE_FIXTURE(Chats, "a template that cannot be used is refused with its cause") {
  const std::pair<const char*, const char*> cases[] = {
      {"{% for %}", "not valid Jinja"},
      {"{{ raise_exception('No chats') }}", "fails: No chats"},
      {"{{ messages.pop() }}", "unsafe"},
      {"{{ messages | map(attribute='content') | join(' ') }}", "no end token"},
      {"{{ 'x' * 2**40 }}", "grows without end"}};
  for (const auto& [source, cause] : cases) {
    use_template(source);
    CHECK_ERROR(read(chat_of({asked, answered})), cause);
    CHECK(marked(R"({"input_ids": [81, 65]})") == "Q«A»|");
  }
}

}  // namespace
}  // namespace finetune::test
