// From a record of chat data, in any of the usual forms, to messages or tokens, and which of them are scored.
#pragma once

#include <optional>
#include <string_view>

#include "text/dataset.hpp"
#include "text/json_records.hpp"

namespace finetune {

// As Transformers gives one to a template. Every content is a string, and a call's arguments are an object.
struct Chat {
  RecordJson messages = RecordJson::array();
  std::vector<std::size_t> scored;  // the places of those answers
  RecordJson options = RecordJson::object();
  bool may_be_rendered =
      false;  // it is made of two strings, which may have been through the template already

  ChatRequest request(std::string place) const;
};

// With neither a chat nor an example, the record is left out, and a note says why.
struct Reading {
  std::optional<Chat> chat;
  std::optional<Example> example;
  std::vector<std::string> notes;
};

// Tables and Arrow give every record every field, and leave those that it lacks empty or null.
bool has(const RecordJson& fields, std::string_view name);

// All that read_example() looks at.
std::vector<std::string> example_fields(const DataOptions& options);

bool may_be_example(const RecordJson& fields);
bool is_plainly_example(const RecordJson& fields);  // by names that a set of documents would not use

Reading read_example(const Record& record, const DataOptions& options, const Tokenizer& tokenizer,
                     bool has_template);

}  // namespace finetune
