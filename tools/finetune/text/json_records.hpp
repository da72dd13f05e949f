// Training data as JSON objects: one a line, all in one array, or the rows of a Parquet file.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "support/input_json.hpp"
#include "text/text_file.hpp"

namespace finetune {

// As InputJson, but with keys in the file's order, which a template prints them in.
using RecordJson =
    nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, std::int64_t, std::uint64_t,
                         double, std::allocator, xdna_gemm::InputJsonSerializer>;

}  // namespace finetune

template <>
inline void finetune::RecordJson::json_value::destroy(value_t type) {
  if (type == value_t::object) delete object;
  if (type == value_t::array) delete array;
  if (type == value_t::string) delete string;
}

namespace finetune {

// In the fields of one record that are held.
inline constexpr std::size_t max_record_lists_and_objects = 1 << 12;
inline constexpr std::size_t max_record_keys = 1 << 15;
inline constexpr std::size_t max_record_values = 1 << 22;

struct Record {
  RecordJson fields;
  std::string place;  // such as "a.jsonl, line 3"
  std::uint64_t offset_bytes = 0;

  [[noreturn]] void refuse(std::string_view found) const;

  // JSON text inside a field, under the limits of a record. Discarded if it is not JSON.
  RecordJson parse(std::string_view text) const;
};

// Only the fields that `wanted` accepts are ever held.
void for_each_json_record(const xdna_gemm::InputFile& file,
                          const std::function<bool(const std::string&)>& wanted,
                          const std::function<void(Record&)>& visit);

// The same for Parquet, of which only `columns` are read.
void for_each_parquet_record(const xdna_gemm::InputFile& file, std::span<const std::string> columns,
                             const std::function<bool(const std::string&)>& wanted,
                             const std::function<void(Record&)>& visit);

}  // namespace finetune
