#include "text/examples.hpp"

#include <algorithm>

#include "text/given_tokens.hpp"
#include "text/messages.hpp"
#include "text/unicode.hpp"

namespace finetune {
namespace {

// Where a record has several of one kind, the first is read.
const Names chat_fields{"messages", "conversations"};
const Names question_fields{"prompt", "instruction", "question", "query", "input"};
const Names answer_fields{"chosen", "completion", "output", "response", "answer"};
const Names system_fields{"system", "system_prompt"};
const Names media_fields{"image", "images", "video", "videos", "audio", "audios"};
const Names verdict_fields{"label", "kto_tag", "weight"};
const Names other_fields{"context",   "history",   "reasoning_content",   "tools",
                         "functions", "documents", "chat_template_kwargs"};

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
  ExampleReader(const Record& record, const DataOptions& options) : record_(record), options_(options) {}

  Reading read(const Tokenizer& tokenizer, bool has_template) && {
    if (const std::string media = first_of(fields_, media_fields); !media.empty() && !is_named(media))
      record_.refuse(R"(a field "{}", but only text can be trained on: remove it)", media);
    if (std::ranges::any_of(verdict_fields, [&](const std::string& name) { return marks_as_bad(name); }))
      return {.notes = {"examples left out, since their label or weight marks them as bad"}};
    if (has(fields_, "input_ids") && !options_.prompt_column)
      return {.example = read_given_tokens(record_, tokenizer.size())};

    const bool is_pair = add_conversation();  // so it may have been through the template already
    const std::size_t turns = messages_.size();
    add_system_prompt();
    if (scored_.empty() && has_excluded_)
      return {.notes = {"examples left out, since none of their answers has a weight"}};
    if (scored_.empty())
      record_.refuse("a conversation with no answer by the assistant: add one, or remove it");
    const RecordJson options = read_template_options(record_);
    if (!has_template && is_pair && turns == 2 && options.empty() && !has(fields_, "reasoning_content"))
      return {.example = as_document(tokenizer), .notes = std::move(notes_)};
    const std::string chat =
        fmt::format(R"({{"messages": {}, "scored": {}, "options": {}, "is_pair": {}}})", messages_.dump(),
                    RecordJson(scored_).dump(), options.dump(), is_pair);
    return {.chat = ChatRequest{chat, record_.place}, .notes = std::move(notes_)};
  }

 private:
  bool is_named(const std::string& field) const { return field == question_ || field == answer_; }
  std::string text(const std::string& name) const { return record_.text(fields_, name); }
  RecordJson list(const std::string& name) const { return record_.list(fields_, name); }

  // A label may also be a class, which does not bear on what is scored.
  bool marks_as_bad(const std::string& name) const {
    if (!has(fields_, name) || is_named(name)) return false;
    if (name != "label") return !record_.truth(fields_, name);
    if (truth_of(fields_[name]) != false) return false;
    if (fields_[name].dump().find('0') == std::string::npos) return true;
    record_.refuse(
        R"(a "label" of 0, which may be a class or mark a bad answer: write false, or rename the field)");
  }

  bool holds_messages(const std::string& name) const {
    if (!has(fields_, name)) return false;
    const RecordJson& value = fields_[name];
    return value.is_string() ? spells_messages(value.get_ref<const std::string&>()) : value.is_structured();
  }

  // Returns whether it ends with a question and an answer that were given as two strings.
  bool add_conversation() {
    const bool prefers = answer_ == "chosen";
    if (prefers) notes_.emplace_back("preferences, of which only the chosen answer is scored");
    for (const RecordJson& turn : list("history")) {
      const bool is_pair = turn.is_array() && turn.size() == 2;
      if (is_pair) add({{"role", "user"}, {"content", turn[0]}}, false);
      add(is_pair ? RecordJson{{"role", "assistant"}, {"content", turn[1]}} : turn, !prefers);
    }
    const RecordJson listed = list(options_.prompt_column ? "" : first_of(fields_, chat_fields));
    const bool needs_answer = listed.empty() || prefers;
    const RecordJson answers = list(needs_answer && holds_messages(answer_) ? answer_ : "");
    // Preference data may repeat the conversation before the answer.
    if (prefers && answers.size() > 1 && !read_turn(record_, answers[0]).is_answer()) {
      for (const RecordJson& message : answers) add(message, &message == &answers.back());
      return false;
    }
    for (const RecordJson& message : listed) add(message, !prefers);
    if (listed.empty()) add_question();
    for (const RecordJson& message : answers) add(message, true);
    if (needs_answer && answers.empty()) add_answer();
    return listed.empty() && answers.empty() && !holds_messages(question_);
  }

  void add_question() {
    // An empty prompt beside a completion asks for a document.
    if (question_.empty() && !(fields_.contains("prompt") && has(fields_, answer_))) {
      record_.refuse(
          R"(no "messages", and no question such as "prompt" or "instruction" (--prompt-column names another))");
    }
    if (holds_messages(question_)) {
      for (const RecordJson& message : list(question_)) add(message, false);
      return;
    }
    std::string question = question_.empty() ? "" : text(question_);
    for (const char* more : {"input", "context"}) {
      if (has(fields_, more) && !is_named(more) && question_ != "prompt") question += "\n\n" + text(more);
    }
    add({{"role", "user"}, {"content", std::move(question)}}, false);
  }

  void add_answer() {
    if (!has(fields_, answer_) || stripped(text(answer_)).empty()) {
      record_.refuse(
          "an empty answer, or none: fill it in or remove the record (--answer-column names its field)");
    }
    const RecordJson reasoning = fields_.value("reasoning_content", RecordJson());
    add({{"role", "assistant"}, {"content", fields_[answer_]}, {"reasoning_content", reasoning}}, true);
  }

  void add_system_prompt() {
    const std::string system = first_of(fields_, system_fields);
    if (system.empty() || is_named(system) || messages_.empty()) return;
    if (messages_[0]["role"] != "system") {
      messages_.insert(messages_.begin(), RecordJson{{"role", "system"}, {"content", text(system)}});
      for (std::size_t& place : scored_) ++place;
    } else if (messages_[0]["content"] != fields_[system]) {
      notes_.emplace_back("system fields left out, since the messages have their own");
    }
  }

  // An answer is scored by its weight, if it has one.
  void add(const RecordJson& given, bool scores_answer) {
    Turn turn = read_turn(record_, given);
    if (!turn.has_known_role())
      notes_.push_back(
          fmt::format("messages with the role {:.42}, which are only context", turn.message["role"].dump()));
    if (turn.is_answer() && turn.weight == false) {
      notes_.emplace_back("answers without weight, which are only context");
      has_excluded_ = true;
    } else if (turn.is_answer() && turn.weight.value_or(scores_answer)) {
      scored_.push_back(messages_.size());
      if (!has(turn.message, "content") && !has(turn.message, "tool_calls"))
        notes_.emplace_back("empty answers, which teach only to stop");
    }
    messages_.push_back(std::move(turn.message));
  }

  // A pair, for a model without a template.
  Example as_document(const Tokenizer& tokenizer) const {
    const auto content = [&](std::size_t place) { return record_.text(messages_[place], "content"); };
    std::string lead = messages_.size() == 3 ? content(0) + "\n\n" + content(1) : content(0);
    if (question_ != "prompt" && !question_.empty()) lead += "\n\n";
    Example example{{tokenizer.begin_of_text().value_or(tokenizer.end_of_text())}, {false}};
    example.append(tokenizer, lead, text(answer_));
    if (example.scored.back() && tokenizer.is_special(example.tokens.back())) return example;
    example.tokens.push_back(tokenizer.end_of_text());
    example.scored.push_back(true);
    return example;
  }

  const Record& record_;
  const DataOptions& options_;
  const RecordJson& fields_ = record_.fields;
  const std::string question_ = options_.prompt_column.value_or(first_of(fields_, question_fields));
  const std::string answer_ = options_.answer_column.value_or(first_of(fields_, answer_fields));
  RecordJson messages_ = RecordJson::array();
  std::vector<std::size_t> scored_;  // the places of those answers
  std::vector<std::string> notes_;
  bool has_excluded_ = false;
};

}  // namespace

Names example_fields(const DataOptions& options) {
  Names names;
  for (const Names* kind : {&chat_fields, &question_fields, &answer_fields, &system_fields,
                            &given_token_fields, &verdict_fields, &media_fields, &other_fields})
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
  return ExampleReader(record, options).read(tokenizer, has_template);
}

}  // namespace finetune
