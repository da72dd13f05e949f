// Training data in a CSV or TSV file, as spreadsheets and pandas write them.
#pragma once

#include "text/record.hpp"
#include "xdna_gemm/file.hpp"

namespace finetune {

class TableHeader {
 public:
  TableHeader(std::vector<std::string> names, std::filesystem::path file);

  // A name may differ in case. Both throw if there are several such columns, and the second if there is none.
  std::optional<std::size_t> find(std::string_view column) const;
  std::size_t require(std::string_view column) const;

 private:
  [[noreturn]] void refuse(std::string_view how_many, std::string_view column) const;

  std::vector<std::string> names_;
  std::filesystem::path file_;
};

// `choose` gives the number of each field's column. A row has those that are not empty, and an empty row is
// skipped.
void for_each_table_record(const xdna_gemm::InputFile& file,
                           const std::function<RecordJson(const TableHeader&)>& choose,
                           const VisitRecord& visit);

}  // namespace finetune
