// A record that is tokens already: input_ids, with labels and masks.
#pragma once

#include "text/chat_template.hpp"
#include "text/record.hpp"

namespace finetune {

inline const Names given_token_fields{"input_ids",   "labels",          "attention_mask",  "position_ids",
                                      "seq_lengths", "completion_mask", "assistant_masks", "loss_mask"};

Example read_given_tokens(const Record& record, std::uint64_t vocabulary_size);

}  // namespace finetune
