#include "text/examples.hpp"

#include <algorithm>
#include <map>

#include "text/unicode.hpp"

namespace finetune {
namespace {

using Names = std::vector<std::string>;

constexpr int ignored_label = -100;  // as in PyTorch

// Where a record has several of one kind, the first is read.
const Names chat_fields{"messages", "conversations"};
const Names question_fields{"prompt", "instruction", "question", "query", "input"};
const Names answer_fields{"chosen", "completion", "output", "response", "answer"};
const Names system_fields{"system", "system_prompt"};
const Names reasoning_fields{"reasoning_content", "reasoning", "thinking"};
const Names mask_fields{"completion_mask", "assistant_masks", "loss_mask"};
const Names media_fields{"image", "images", "video", "videos", "audio", "audios"};
const Names weight_fields{"weight", "loss", "train", "training", "loss_scale", "loss_mask", "step_loss_mask"};
const Names other_fields{
    "context",           "history", "label",          "kto_tag",      "weight",
    "reasoning_content", "tools",   "functions",      "documents",    "chat_template_kwargs",
    "input_ids",         "labels",  "attention_mask", "position_ids", "seq_lengths"};

const std::map<std::string, std::string> roles{
    {"system", "system"},           {"user", "user"},           {"human", "user"},
    {"assistant", "assistant"},     {"gpt", "assistant"},       {"model", "assistant"},
    {"function_call", "assistant"}, {"tool_call", "assistant"}, {"tool", "tool"},
    {"function", "tool"},           {"observation", "tool"},    {"tool_response", "tool"}};

// Empty if it has none.
std::string first_of(const RecordJson& fields, const Names& names) {
  const auto found = std::ranges::find_if(names, [&](const std::string& name) { return has(fields, name); });
  return found != names.end() ? *found : "";
}

// A table has only text, and spreadsheets write TRUE.
std::optional<bool> truth_of(const RecordJson& value) {
  if (value.is_structured()) return std::nullopt;
  const std::string word = lower_case(value.is_string() ? value.get<std::string>() : value.dump());
  if (word == "true" || word == "1" || word == "1.0") return true;
  if (word == "false" || word == "0" || word == "0.0") return false;
  return std::nullopt;
}

// Whether a text is messages, as JSON or as Python prints them. Other JSON may well be what is to be learned.
bool spells_messages(std::string_view text) {
  text = stripped(text);
  if (text.starts_with('[')) text = stripped(text.substr(1));
  const auto has_key = [&](const char* key) {
    return text.find(fmt::format("\"{}\":", key)) != text.npos ||
           text.find(fmt::format("'{}':", key)) != text.npos;
  };
  const auto has_word = [&](const char* word) { return text.find(word) != text.npos; };
  return text.starts_with('{') && (text.ends_with(']') || text.ends_with('}')) &&
         ((has_key("role") && (has_key("content") || has_key("tool_calls")) &&
           (has_word("user") || has_word("assistant"))) ||
          (has_key("from") && has_key("value") && (has_word("human") || has_word("gpt"))));
}

class ExampleReader {
 public:
  ExampleReader(const Record& record, const DataOptions& options, const Tokenizer& tokenizer)
      : record_(record), fields_(record.fields), options_(options), tokenizer_(tokenizer) {}

  Reading read(bool has_template) && {
    if (const std::string media = first_of(fields_, media_fields); !media.empty() && !is_named(media))
      record_.refuse(fmt::format(R"(a field "{}", but only text can be trained on: remove it)", media));
    if (is_marked_bad())
      return {.notes = {"examples left out, since their label or weight marks them as bad"}};
    if (has(fields_, "input_ids") && !options_.prompt_column) return {.example = given_tokens()};
    read_messages();
    if (chat_.scored.empty() && has_excluded_)
      return {.notes = {"examples left out, since none of their answers has a weight"}};
    if (chat_.scored.empty())
      record_.refuse("a conversation with no answer by the assistant: add one, or remove it");
    read_options();
    if (has_template || !chat_.may_be_rendered || chat_.messages.size() > (has_system_ ? 3 : 2) ||
        !chat_.options.empty() || chat_.messages.back().contains("reasoning_content"))
      return {.chat = std::move(chat_), .notes = std::move(notes_)};
    return {.example = plain_pair(), .notes = std::move(notes_)};
  }

 private:
  bool is_named(const std::string& field) const { return field == question_ || field == answer_; }

  std::string text(const RecordJson& object, const std::string& name) const {
    if (!object.contains(name)) record_.refuse(fmt::format(R"(no "{}" where one is needed)", name));
    if (!object[name].is_string())
      record_.refuse(fmt::format(R"(a "{}" of type {}, expected a string)", name, object[name].type_name()));
    return object[name].get<std::string>();
  }

  // In a table's cell, and in many data sets, it is JSON text. An absent one is empty.
  RecordJson structure(const RecordJson& object, const std::string& name, bool as_list) const {
    if (!has(object, name)) return as_list ? RecordJson::array() : RecordJson::object();
    RecordJson value =
        object[name].is_string() ? record_.parse(object[name].get_ref<const std::string&>()) : object[name];
    const char* const expected = as_list ? "a list" : "an object";
    if (value.is_discarded()) {
      record_.refuse(fmt::format(R"(a "{}" that is text but not JSON, expected {}: write it with json.dumps)",
                                 name, expected));
    }
    if (value.is_null() || (value.is_structured() && value.empty())) return structure({}, name, as_list);
    if (as_list && value.is_object()) return RecordJson::array({std::move(value)});
    if (as_list ? !value.is_array() : !value.is_object())
      record_.refuse(fmt::format(R"(a "{}" of type {}, expected {})", name, value.type_name(), expected));
    return value;
  }

  RecordJson list(const std::string& name) const { return structure(fields_, name, true); }

  bool weight(const RecordJson& object, const std::string& name) const {
    if (const auto truth = truth_of(object[name])) return *truth;
    record_.refuse(fmt::format(R"(a "{}" of {:.40}, expected 0 or 1: change it, or rename the field)", name,
                               object[name].dump()));
  }

  // A label may also be a class, which does not bear on what is scored.
  bool is_marked_bad() const {
    return std::ranges::any_of(Names{"label", "kto_tag", "weight"}, [&](const std::string& name) {
      if (!has(fields_, name) || is_named(name)) return false;
      if (name != "label") return !weight(fields_, name);
      if (truth_of(fields_[name]) != false) return false;
      if (fields_[name].dump().find('0') == std::string::npos) return true;
      record_.refuse(
          R"(a "label" of 0, which may be a class or mark a bad answer: write false, or rename the field)");
    });
  }

  bool holds_messages(const std::string& name) const {
    return fields_[name].is_structured() ||
           (fields_[name].is_string() && spells_messages(fields_[name].get_ref<const std::string&>()));
  }

  void read_messages() {
    const bool prefers = answer_ == "chosen";
    const std::string whole = options_.prompt_column ? "" : first_of(fields_, chat_fields);
    const RecordJson listed = list(whole);
    const bool has_answer = has(fields_, answer_) && (listed.empty() || prefers);
    RecordJson answers = has_answer && holds_messages(answer_) ? list(answer_) : RecordJson::array();
    // Preference data may repeat the conversation before the answer.
    const bool answers_suffice = prefers && answers.size() > 1 && role_of(answers[0]) != "assistant";

    for (const RecordJson& turn : list("history")) {
      if (turn.is_array() && turn.size() == 2) {
        add({{"role", "user"}, {"content", turn[0]}}, false);
        add({{"role", "assistant"}, {"content", turn[1]}}, !prefers);
      } else {
        add(turn, !prefers);
      }
    }
    for (const RecordJson& message : answers_suffice ? RecordJson::array() : listed) add(message, !prefers);
    if (listed.empty() && !answers_suffice) add_question();
    for (const RecordJson& message : answers) add(message, !answers_suffice || &message == &answers.back());
    if (answers.empty() && (listed.empty() || prefers)) add_answer();
    chat_.may_be_rendered &= answers.empty();
    if (prefers) notes_.emplace_back("preferences, of which only the chosen answer is scored");

    const std::string system = first_of(fields_, system_fields);
    if (system.empty() || is_named(system) || chat_.messages.empty()) return;
    if (chat_.messages[0]["role"] == "system") {
      if (chat_.messages[0]["content"] != fields_[system])
        notes_.emplace_back("system fields left out, since the messages have their own");
      return;
    }
    chat_.messages.insert(chat_.messages.begin(),
                          RecordJson{{"role", "system"}, {"content", text(fields_, system)}});
    for (std::size_t& place : chat_.scored) ++place;
    has_system_ = true;
  }

  void add_question() {
    // An empty prompt beside a completion asks for a document.
    if (question_.empty() && !(fields_.contains("prompt") && has(fields_, answer_))) {
      record_.refuse(
          R"(no "messages", and no question such as "prompt" or "instruction" (--prompt-column names another))");
    }
    if (has(fields_, question_) && holds_messages(question_)) {
      for (const RecordJson& message : list(question_)) add(message, false);
      return;
    }
    std::string question = question_.empty() ? "" : text(fields_, question_);
    for (const char* more : {"input", "context"}) {
      if (has(fields_, more) && !is_named(more) && question_ != "prompt")
        question += "\n\n" + text(fields_, more);
    }
    add({{"role", "user"}, {"content", std::move(question)}}, false);
    chat_.may_be_rendered = true;
  }

  void add_answer() {
    if (!has(fields_, answer_) || stripped(text(fields_, answer_)).empty()) {
      record_.refuse(
          "an empty answer, or none: fill it in or remove the record (--answer-column names its field)");
    }
    add({{"role", "assistant"},
         {"content", fields_[answer_]},
         {"reasoning_content", fields_.value("reasoning_content", RecordJson())}},
        true);
  }

  static const char* role_key(const RecordJson& message) { return has(message, "from") ? "from" : "role"; }

  std::string role_of(const RecordJson& message) const {
    const std::string name = text(message, role_key(message));
    const auto known = roles.find(lower_case(name));
    return known != roles.end() ? known->second : name;
  }

  void add(const RecordJson& given, bool scores_answer) {
    const std::string role = role_of(given);
    const std::string body = has(given, "from") && !has(given, "content") ? "value" : "content";
    const bool is_call = lower_case(text(given, role_key(given))).ends_with("_call");
    RecordJson message{{"role", role}, {"content", ""}};
    for (const std::string& name :
         {std::string("tool_calls"), std::string("function_call"), is_call ? body : ""}) {
      for (const RecordJson& call : structure(given, name, true))
        message["tool_calls"].push_back(call_of(call));
    }
    if (const std::string name = first_of(given, reasoning_fields); !name.empty())
      message["reasoning_content"] = text(given, name);
    if (!is_call && (has(given, body) || !message.contains("tool_calls")))
      message["content"] = content_of(given, body, role);
    if (message.size() > 2 && role != "assistant")
      record_.refuse(
          fmt::format(R"(tool calls or reasoning in a message of "{:.40}", and not of the assistant)", role));
    for (const char* name : {"name", "tool_call_id"}) {
      if (has(given, name)) message[name] = given[name];
    }
    if (!roles.contains(role))
      notes_.push_back(fmt::format(R"(messages with the role "{:.40}", which are only context)", role));
    if (is_scored(given, role == "assistant", scores_answer)) {
      chat_.scored.push_back(chat_.messages.size());
      if (!has(message, "content") && !has(message, "tool_calls"))
        notes_.emplace_back("empty answers, which teach only to stop");
    }
    chat_.messages.push_back(std::move(message));
  }

  bool is_scored(const RecordJson& message, bool is_answer, bool by_default) {
    for (const char* name : {"train_detail", "training_detail", "images", "image", "audio"}) {
      if (has(message, name))
        record_.refuse(fmt::format(R"(a message with "{}", which is not supported: remove it)", name));
    }
    std::optional<bool> wanted;
    for (const std::string& name : weight_fields) {
      if (has(message, name)) wanted = weight(message, name) && wanted != false;
    }
    if (has(message, "masked") && weight(message, "masked")) wanted = false;
    if (wanted == true && !is_answer)
      record_.refuse("a weight on a message that is no answer: only answers can be scored");
    if (wanted == false && is_answer) {
      notes_.emplace_back("answers without weight, which are only context");
      has_excluded_ = true;
    }
    return is_answer && wanted.value_or(by_default);
  }

  std::string content_of(const RecordJson& message, const std::string& name, const std::string& role) const {
    if (!message.contains(name) || !message[name].is_structured()) return text(message, name);
    const RecordJson& parts = message[name];
    const bool are_parts = parts.is_array() && !parts.empty() && parts[0].contains("type");
    if (role == "tool" && !are_parts) return parts.dump();
    if (!parts.is_array()) return text(message, name);
    std::string joined;
    for (const RecordJson& part : parts) {
      if (const std::string type = text(part, "type"); type != "text" && !type.ends_with("put_text"))
        record_.refuse(
            fmt::format(R"(a part of type "{:.40}", but only text can be trained on: remove it)", type));
      if (const std::string flag = first_of(part, weight_fields); !flag.empty())
        record_.refuse(fmt::format(R"(a "{}" on a part of a message: put it on the message)", flag));
      joined += text(part, first_of(part, {"text", "content"}) == "content" ? "content" : "text");
    }
    return joined;
  }

  RecordJson call_of(const RecordJson& given) const {
    const RecordJson& function = has(given, "function") ? given["function"] : given;
    RecordJson call = has(given, "id") ? RecordJson{{"id", given["id"]}} : RecordJson::object();
    call["type"] = "function";
    call["function"] = {
        {"name", text(function, "name")},
        {"arguments", structure(function, has(function, "parameters") ? "parameters" : "arguments", false)}};
    return call;
  }

  void read_options() {
    chat_.options = structure(fields_, "chat_template_kwargs", false);
    if (RecordJson tools = structure(chat_.options, "tools", true);
        chat_.options.erase("tools") > 0 && !tools.empty())
      chat_.options["tools"] = std::move(tools);
    for (const char* name : {"tools", "functions"}) {
      for (const RecordJson& tool : list(name)) {
        const bool is_bare = has(tool, "name") && !has(tool, "type");
        chat_.options["tools"].push_back(is_bare ? RecordJson{{"type", "function"}, {"function", tool}}
                                                 : tool);
      }
    }
    if (RecordJson documents = list("documents"); !documents.empty())
      chat_.options["documents"] = std::move(documents);
  }

  // For a model without a template it is one document.
  Example plain_pair() const {
    const auto content = [&](std::size_t from_end) {
      return text(chat_.messages[chat_.messages.size() - from_end], "content");
    };
    Example example{{tokenizer_.begin_of_text().value_or(tokenizer_.end_of_text())}, {false}};
    const char* const joint = question_ == "prompt" || question_.empty() ? "" : "\n\n";
    example.append(tokenizer_, (has_system_ ? content(3) + "\n\n" : "") + content(2) + joint, content(1));
    if (example.scored.back() && tokenizer_.is_special(example.tokens.back())) return example;
    example.tokens.push_back(tokenizer_.end_of_text());
    example.scored.push_back(true);
    return example;
  }

  Example given_tokens() const {
    const RecordJson ids = list("input_ids");
    const auto beside_ids = [&](const std::string& name) {
      RecordJson values = list(name);
      if (!values.empty() && values.size() != ids.size())
        record_.refuse(fmt::format("{} {} for {} input_ids", values.size(), name, ids.size()));
      return values;
    };
    const auto mask = [&](const Names& names) {
      std::vector<bool> on(ids.size(), true);
      for (const std::string& name : names) {
        for (std::size_t i = 0; const RecordJson& value : beside_ids(name)) {
          if (value != 0 && value != 1 && !value.is_boolean())
            record_.refuse(fmt::format(R"({:.40} in "{}", expected 0 or 1)", value.dump(), name));
          if (value == 0 || value == false) on[i] = false;
          ++i;
        }
      }
      return on;
    };
    const RecordJson labels = beside_ids("labels");
    const RecordJson positions = beside_ids("position_ids");
    const std::vector<bool> present = mask({"attention_mask"});
    const std::vector<bool> wanted = mask(mask_fields);
    const bool is_packed = list("seq_lengths").size() > 1;
    Example example;
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (!present[i]) continue;
      if (is_packed || (!positions.empty() && positions[i] == 0 && !example.tokens.empty()))
        record_.refuse("several examples packed into one: give each a record of its own");
      if (!ids[i].is_number_unsigned() ||
          ids[i].get<std::uint64_t>() >= static_cast<std::uint64_t>(tokenizer_.size()))
        record_.refuse(
            fmt::format("the token {:.40}, expected 0 to {}", ids[i].dump(), tokenizer_.size() - 1));
      const RecordJson& label = labels.empty() ? ids[i] : labels[i];
      if (label != ids[i] && label != ignored_label)
        record_.refuse(fmt::format(
            "a label at position {} that is neither its token nor {}: do not shift them", i, ignored_label));
      example.scored.push_back(!example.tokens.empty() && label == ids[i] && wanted[i]);
      example.tokens.push_back(ids[i].get<Token>());
    }
    if (std::ranges::count(example.scored, true) == 0)
      record_.refuse("no label to score after the first token");
    return example;
  }

  const Record& record_;
  const RecordJson& fields_;
  const DataOptions& options_;
  const Tokenizer& tokenizer_;
  const std::string question_ = options_.prompt_column.value_or(first_of(fields_, question_fields));
  const std::string answer_ = options_.answer_column.value_or(first_of(fields_, answer_fields));
  Chat chat_;
  std::vector<std::string> notes_;
  bool has_system_ = false;
  bool has_excluded_ = false;
};

}  // namespace

ChatRequest Chat::request(std::string place) const {
  return {fmt::format(R"({{"messages": {}, "scored": {}, "options": {}, "may_be_rendered": {}}})",
                      messages.dump(), RecordJson(scored).dump(), options.dump(), may_be_rendered),
          std::move(place)};
}

bool has(const RecordJson& fields, std::string_view name) {
  const auto found = name.empty() ? fields.end() : fields.find(name);
  if (found == fields.end()) return false;
  return found->is_string() ? !found->get_ref<const std::string&>().empty() : !found->empty();
}

std::vector<std::string> example_fields(const DataOptions& options) {
  Names names;
  for (const Names* kind : {&chat_fields, &question_fields, &answer_fields, &system_fields, &mask_fields,
                            &media_fields, &other_fields})
    names.insert(names.end(), kind->begin(), kind->end());
  if (!options.prompt_column || !options.answer_column) return names;
  // A table's names match in either case, and one column must not be read as two.
  for (const std::string& named : {*options.prompt_column, *options.answer_column}) {
    std::erase(names, lower_case(named));
    names.push_back(named);
  }
  return names;
}

bool may_be_example(const RecordJson& fields) {
  const auto names_one = [&](const Names& names) {
    return std::ranges::any_of(names, [&](const std::string& name) { return fields.contains(name); });
  };
  return is_plainly_example(fields) || has(fields, "chosen") ||
         (names_one(question_fields) && names_one(answer_fields));
}

bool is_plainly_example(const RecordJson& fields) {
  return !first_of(fields, chat_fields).empty() || has(fields, "input_ids") ||
         (has(fields, "prompt") && has(fields, "completion")) ||
         (has(fields, "instruction") && has(fields, "output"));
}

Reading read_example(const Record& record, const DataOptions& options, const Tokenizer& tokenizer,
                     bool has_template) {
  return ExampleReader(record, options, tokenizer).read(has_template);
}

}  // namespace finetune
