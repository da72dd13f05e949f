// Training data as JSON objects: one a line, or all in one array.
#pragma once

#include <functional>
#include <string>

#include "support/input_json.hpp"
#include "text/text_file.hpp"

namespace finetune {

// In the fields of one record that are held.
inline constexpr std::size_t max_record_lists_and_objects = 1 << 12;
inline constexpr std::size_t max_record_values = 1 << 22;

struct Record {
  xdna_gemm::InputJson fields;
  std::string place;  // such as "a.jsonl, line 3"
  std::uint64_t offset_bytes = 0;

  [[noreturn]] void refuse(std::string_view found) const;
};

// Only the fields that `wanted` accepts are ever held.
void for_each_json_record(const xdna_gemm::InputFile& file,
                          const std::function<bool(const std::string&)>& wanted,
                          const std::function<void(Record&)>& visit);

}  // namespace finetune
