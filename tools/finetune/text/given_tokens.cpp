#include "text/given_tokens.hpp"

#include <algorithm>

namespace finetune {

Example read_given_tokens(const Record& record, std::uint64_t vocabulary_size) {
  constexpr int ignored_label = -100;  // as in PyTorch
  const RecordJson ids = record.list(record.fields, "input_ids");
  const auto beside_ids = [&](const std::string& name) {
    RecordJson values = record.list(record.fields, name);
    if (!values.empty() && values.size() != ids.size())
      record.refuse("{} {} for {} input_ids", values.size(), name, ids.size());
    return values;
  };
  const auto mask = [&](const Names& names) {
    std::vector<bool> on(ids.size(), true);
    for (const std::string& name : names) {
      for (std::size_t i = 0; const RecordJson& value : beside_ids(name)) {
        if (value != 0 && value != 1 && !value.is_boolean())
          record.refuse(R"({:.40} in "{}", expected 0 or 1)", value.dump(), name);
        if (value == 0 || value == false) on[i] = false;
        ++i;
      }
    }
    return on;
  };
  const RecordJson labels = beside_ids("labels");
  const RecordJson positions = beside_ids("position_ids");
  const std::vector<bool> present = mask({"attention_mask"});
  const std::vector<bool> wanted = mask({"completion_mask", "assistant_masks", "loss_mask"});
  const bool is_packed = record.list(record.fields, "seq_lengths").size() > 1;

  Example example;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (!present[i]) continue;
    if (is_packed || (!positions.empty() && positions[i] == 0 && !example.tokens.empty()))
      record.refuse("several examples packed into one: give each a record of its own");
    if (!ids[i].is_number_unsigned() || ids[i].get<std::uint64_t>() >= vocabulary_size)
      record.refuse("the token {:.40}, expected 0 to {}", ids[i].dump(), vocabulary_size - 1);
    const RecordJson& label = labels.empty() ? ids[i] : labels[i];
    if (label != ids[i] && label != ignored_label)
      record.refuse("a label at position {} that is neither its token nor -100: do not shift them", i);
    example.scored.push_back(!example.tokens.empty() && label == ids[i] && wanted[i]);
    example.tokens.push_back(ids[i].get<Token>());
  }
  if (std::ranges::count(example.scored, true) == 0) record.refuse("no label to score after the first token");
  return example;
}

}  // namespace finetune
