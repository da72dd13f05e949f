// A message or a list of tools, in any of the usual forms, as Transformers gives it to a template.
#pragma once

#include "text/record.hpp"

namespace finetune {

struct Turn {
  RecordJson message;          // its content is a string, and a call's arguments are an object
  std::optional<bool> weight;  // whether the data says to score it

  bool is_answer() const { return message["role"] == "assistant"; }
  bool has_known_role() const;
};

Turn read_turn(const Record& record, const RecordJson& given);

// The tools, the documents and the template's other variables.
RecordJson read_template_options(const Record& record);

}  // namespace finetune
