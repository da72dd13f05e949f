#include "text/examples.hpp"

#include <algorithm>
#include <map>

#include "support/parse_json.hpp"

namespace finetune {
namespace {

using json = xdna_gemm::InputJson;

constexpr int ignored_label = -100;  // as in PyTorch

// Tables and Arrow give every record every field, and leave those that it lacks empty or null.
bool has(const json& fields, const char* name) {
  if (!fields.contains(name)) return false;
  return fields[name].is_string() ? !fields[name].get_ref<const std::string&>().empty()
                                  : !fields[name].empty();
}

class ExampleReader {
 public:
  ExampleReader(const Record& record, const Tokenizer& tokenizer, const ChatTemplate& chat)
      : record_(record), fields_(record.fields), tokenizer_(tokenizer), chat_(chat) {}

  Example read() const {
    if (has(fields_, "input_ids")) return given_tokens();
    if (has(fields_, "tools")) refuse_unbuilt("tools");
    for (const char* name : {"messages", "conversations"}) {
      if (has(fields_, name)) return conversation(messages(name, true));
    }
    if (fields_.contains("prompt") && fields_.contains("completion")) {
      if (fields_["prompt"].is_string())
        return pair(text(fields_, "prompt"), text(fields_, "completion"), "");
      std::vector<Message> turns = messages("prompt", false);
      std::ranges::move(messages("completion", true), std::back_inserter(turns));
      return conversation(turns);
    }
    if (fields_.contains("instruction") && fields_.contains("output")) {
      const std::string input = has(fields_, "input") ? "\n\n" + text(fields_, "input") : "";
      return pair(text(fields_, "instruction") + input, text(fields_, "output"), "\n\n");
    }
    record_.refuse(R"(no "messages", no "prompt" with "completion", and no "instruction" with "output")");
  }

 private:
  [[noreturn]] void refuse_unbuilt(std::string_view what) const {
    record_.refuse(
        fmt::format("{}, which only the model's own template can render: {}", what, python_route_advice));
  }

  std::string text(const json& object, const char* name) const {
    if (!object.contains(name)) record_.refuse(fmt::format(R"(a message with no "{}")", name));
    if (!object[name].is_string())
      record_.refuse(fmt::format(R"(a "{}" of type {}, expected a string)", name, object[name].type_name()));
    return object[name].get<std::string>();
  }

  // In a table's cell it is JSON text.
  json list(const char* name) const {
    json value = fields_.value(name, json());
    try {
      if (value.is_string()) value = xdna_gemm::parse_json(value.get_ref<const std::string&>());
    } catch (const xdna_gemm::Error&) {
      record_.refuse(fmt::format(
          R"(a "{}" that is text but not JSON, expected a list: write it with json.dumps)", name));
    }
    if (!value.is_array())
      record_.refuse(fmt::format(R"(a "{}" of type {}, expected a list)", name, value.type_name()));
    return value;
  }

  std::vector<Message> messages(const char* name, bool scores_answers) const {
    static const std::map<std::string, Speaker> speakers{{"system", Speaker::system},
                                                         {"user", Speaker::user},
                                                         {"human", Speaker::user},
                                                         {"assistant", Speaker::assistant},
                                                         {"gpt", Speaker::assistant}};
    std::vector<Message> turns;
    for (const json& message : list(name)) {
      for (const char* unbuilt : {"tool_calls", "reasoning_content"}) {
        if (has(message, unbuilt)) refuse_unbuilt(unbuilt);
      }
      const bool is_sharegpt = message.contains("from");
      const std::string role = text(message, is_sharegpt ? "from" : "role");
      if (!speakers.contains(role))
        refuse_unbuilt(fmt::format(R"(the role "{:.40}" and not system, user or assistant)", role));
      const Speaker speaker = speakers.at(role);
      turns.push_back({speaker, text(message, is_sharegpt ? "value" : "content"),
                       scores_answers && speaker == Speaker::assistant});
    }
    return turns;
  }

  Example conversation(std::vector<Message> turns) const {
    if (std::ranges::none_of(turns, &Message::scored))
      record_.refuse("a conversation with no answer by the assistant: add one, or remove it");
    if (has(fields_, "system") && turns.front().speaker != Speaker::system)
      turns.insert(turns.begin(), {Speaker::system, text(fields_, "system")});
    try {
      return chat_.encode(turns);
    } catch (const xdna_gemm::Error& error) {
      fail(error.code(), "{}: {}", record_.place, error.what());
    }
  }

  // For a model without a template it is one document, with `joint` before the answer.
  Example pair(const std::string& question, const std::string& answer, const char* joint) const {
    if (chat_.exists()) return conversation({{Speaker::user, question}, {Speaker::assistant, answer, true}});
    const std::string system = has(fields_, "system") ? text(fields_, "system") + "\n\n" : "";
    Example example{{tokenizer_.begin_of_text().value_or(tokenizer_.end_of_text())}, {false}};
    example.append(tokenizer_, system + question + joint, answer);
    example.tokens.push_back(tokenizer_.end_of_text());
    example.scored.push_back(true);
    return example;
  }

  Example given_tokens() const {
    const json ids = list("input_ids");
    const json labels = has(fields_, "labels") ? list("labels") : ids;
    if (labels.size() != ids.size())
      record_.refuse(fmt::format("{} labels for {} input_ids", labels.size(), ids.size()));
    Example example;
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (!ids[i].is_number_unsigned() ||
          ids[i].get<std::uint64_t>() >= static_cast<std::uint64_t>(tokenizer_.size()))
        record_.refuse(
            fmt::format("the token {:.40}, expected 0 to {}", ids[i].dump(), tokenizer_.size() - 1));
      if (labels[i] != ids[i] && labels[i] != ignored_label)
        record_.refuse(fmt::format(
            "a label at position {} that is neither its token nor {}: do not shift them", i, ignored_label));
      example.tokens.push_back(ids[i].get<Token>());
      example.scored.push_back(i > 0 && labels[i] == ids[i]);
    }
    if (std::ranges::count(example.scored, true) == 0)
      record_.refuse("no label to score after the first token");
    return example;
  }

  const Record& record_;
  const json& fields_;
  const Tokenizer& tokenizer_;
  const ChatTemplate& chat_;
};

}  // namespace

bool is_example(const json& fields) {
  return fields.contains("messages") || fields.contains("conversations") || fields.contains("input_ids") ||
         (fields.contains("prompt") && fields.contains("completion")) ||
         (fields.contains("instruction") && fields.contains("output"));
}

Example encode_example(const Record& record, const Tokenizer& tokenizer, const ChatTemplate& chat) {
  return ExampleReader(record, tokenizer, chat).read();
}

}  // namespace finetune
