// From a record of chat data, in any of the usual forms, to messages or tokens, and which of them are scored.
#pragma once

#include "text/dataset.hpp"
#include "text/record.hpp"

namespace finetune {

// With neither a chat nor an example, the record is left out, and a note says why.
struct Reading {
  std::optional<ChatRequest> chat;
  std::optional<Example> example;
  std::vector<std::string> notes;
};

// All that read_example() looks at.
Names example_fields(const DataOptions& options);

bool may_be_example(const RecordJson& fields);
bool is_plainly_example(const RecordJson& fields);  // by names that a set of documents would not use

Reading read_example(const Record& record, const DataOptions& options, const Tokenizer& tokenizer,
                     bool has_template);

}  // namespace finetune
