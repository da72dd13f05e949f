// Training data in a CSV or TSV file, as spreadsheets and pandas write them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/text_file.hpp"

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

// Visits the header, and then the cells of each row below it, with the row's last line.
void for_each_row(
    const xdna_gemm::InputFile& file, const std::function<void(const TableHeader&)>& visit_header,
    const std::function<void(const std::vector<std::string>& cells, const TextPiece& line)>& visit_row);

}  // namespace finetune
