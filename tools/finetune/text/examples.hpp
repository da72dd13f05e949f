// From a record of chat data, in any of the usual forms, to its tokens and those of them that are scored.
#pragma once

#include <array>
#include <string_view>

#include "text/chat_template.hpp"
#include "text/json_records.hpp"

namespace finetune {

inline constexpr std::array<std::string_view, 11> example_fields{
    "messages", "conversations", "prompt", "completion", "instruction", "input",
    "output",   "system",        "tools",  "input_ids",  "labels"};

// Whether `fields` have the names of one of the forms.
bool is_example(const xdna_gemm::InputJson& fields);

Example encode_example(const Record& record, const Tokenizer& tokenizer, const ChatTemplate& chat);

}  // namespace finetune
