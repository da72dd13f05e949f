// Training data in one column of a CSV or TSV file, as spreadsheets and pandas write them.
#pragma once

#include <functional>
#include <string_view>

#include "text/text_file.hpp"

namespace gpt2 {

// Visits that column's cell in each row below the header, with the row's last line.
void for_each_cell(const xdna_gemm::InputFile& file, std::string_view column,
                   const std::function<void(std::string_view text, const TextPiece& line)>& visit);

}  // namespace gpt2
