// Training data as JSON objects: one a line, all in one array, or the rows of a Parquet file.
#pragma once

#include "text/record.hpp"
#include "xdna_gemm/file.hpp"

namespace finetune {

// Only the `wanted` fields are ever held. A visit may shorten that list.
void for_each_json_record(const xdna_gemm::InputFile& file, const Names& wanted, const VisitRecord& visit);
void for_each_parquet_record(const xdna_gemm::InputFile& file, const Names& wanted, const VisitRecord& visit);

}  // namespace finetune
