#include "text/messages.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "text/unicode.hpp"

namespace finetune {
namespace {

const Names reasoning_fields{"reasoning_content", "reasoning", "thinking"};
const Names weight_fields{"weight", "loss", "train", "training", "loss_scale", "loss_mask", "step_loss_mask"};
const Names unsupported_fields{"train_detail", "training_detail", "images", "image", "audio"};

const std::map<std::string, std::string> roles{
    {"system", "system"},           {"user", "user"},           {"human", "user"},
    {"assistant", "assistant"},     {"gpt", "assistant"},       {"model", "assistant"},
    {"function_call", "assistant"}, {"tool_call", "assistant"}, {"tool", "tool"},
    {"function", "tool"},           {"observation", "tool"},    {"tool_response", "tool"}};

// The fewest letters to add, drop or change.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t changed = std::exchange(diagonal, row[i]) + (letter == to[i - 1] ? 0 : 1);
      row[i] = std::min({changed, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

// A template may have roles of its own. But a misspelt answer would not be scored, and a misspelt question
// would teach a form that no prompt has.
std::string role_of(const Record& record, const std::string& speaker) {
  const std::string word = lower_case(speaker);
  if (const auto known = roles.find(word); known != roles.end()) return known->second;
  for (const std::string_view meant : {"system", "user", "human", "assistant"}) {
    if (edit_distance(word, meant) <= meant.size() / 4)
      record.refuse(R"(the role "{}", which looks like a slip for "{}": correct it)", speaker, meant);
  }
  return speaker;
}

std::string content_of(const Record& record, const RecordJson& message, const std::string& name,
                       bool is_result) {
  if (!message.contains(name) || !message[name].is_structured()) return record.text(message, name);
  const RecordJson& parts = message[name];
  const bool are_parts = parts.is_array() && !parts.empty() && parts[0].contains("type");
  if (is_result && !are_parts) return parts.dump();
  if (!parts.is_array()) return record.text(message, name);
  std::string joined;
  for (const RecordJson& part : parts) {
    if (const std::string type = record.text(part, "type"); type != "text" && !type.ends_with("put_text"))
      record.refuse(R"(a part of type "{:.40}", but only text can be trained on: remove it)", type);
    if (const std::string flag = first_of(part, weight_fields); !flag.empty())
      record.refuse(R"(a "{}" on a part of a message: put it on the message)", flag);
    joined += record.text(part, has(part, "content") && !has(part, "text") ? "content" : "text");
  }
  return joined;
}

RecordJson call_of(const Record& record, const RecordJson& given) {
  const RecordJson& function = has(given, "function") ? given["function"] : given;
  RecordJson call = has(given, "id") ? RecordJson{{"id", given["id"]}} : RecordJson::object();
  call["type"] = "function";
  call["function"] = {
      {"name", record.text(function, "name")},
      {"arguments", record.mapping(function, has(function, "parameters") ? "parameters" : "arguments")}};
  return call;
}

std::optional<bool> weight_of(const Record& record, const RecordJson& message) {
  std::optional<bool> weight;
  for (const std::string& name : weight_fields) {
    if (has(message, name)) weight = record.truth(message, name) && weight != false;
  }
  return has(message, "masked") && record.truth(message, "masked") ? false : weight;
}

}  // namespace

bool Turn::has_known_role() const { return roles.contains(message["role"].get<std::string>()); }

Turn read_turn(const Record& record, const RecordJson& given) {
  if (const std::string name = first_of(given, unsupported_fields); !name.empty())
    record.refuse(R"(a message with "{}", which is not supported: remove it)", name);
  const std::string speaker(stripped(record.text(given, has(given, "from") ? "from" : "role")));
  const std::string role = role_of(record, speaker);
  const std::string body = has(given, "from") && !has(given, "content") ? "value" : "content";
  const bool is_call = lower_case(speaker).ends_with("_call");

  RecordJson message{{"role", role}, {"content", ""}};
  for (const std::string& name : Names{"tool_calls", "function_call", is_call ? body : ""}) {
    for (const RecordJson& call : record.list(given, name))
      message["tool_calls"].push_back(call_of(record, call));
  }
  if (const std::string name = first_of(given, reasoning_fields); !name.empty())
    message["reasoning_content"] = record.text(given, name);
  if (!is_call && (has(given, body) || !message.contains("tool_calls")))
    message["content"] = content_of(record, given, body, role == "tool");
  if (message.size() > 2 && role != "assistant")
    record.refuse(R"(tool calls or reasoning in a message of "{:.40}", and not of the assistant)", role);
  for (const char* name : {"name", "tool_call_id"}) {
    if (has(given, name)) message[name] = given[name];
  }
  const std::optional<bool> weight = weight_of(record, given);
  if (weight == true && role != "assistant")
    record.refuse("a weight on a message that is no answer: only answers can be scored");
  return {std::move(message), weight};
}

RecordJson read_template_options(const Record& record) {
  RecordJson options = record.mapping(record.fields, "chat_template_kwargs");
  RecordJson tools = record.list(options, "tools");
  options.erase("tools");
  for (const char* name : {"tools", "functions"}) {
    for (const RecordJson& tool : record.list(record.fields, name)) {
      const bool is_bare = has(tool, "name") && !has(tool, "type");
      tools.push_back(is_bare ? RecordJson{{"type", "function"}, {"function", tool}} : tool);
    }
  }
  if (!tools.empty()) options["tools"] = std::move(tools);
  if (RecordJson documents = record.list(record.fields, "documents"); !documents.empty())
    options["documents"] = std::move(documents);
  return options;
}

}  // namespace finetune
