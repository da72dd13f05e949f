// Looking up a row of a table by its `name`.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "src/base/names.hpp"

namespace xdna_gemm {

template <class Row, std::size_t count>
const Row& find_named_row(const std::array<Row, count>& rows, std::string_view noun, std::string_view name) {
  EnumNames<std::size_t, count> positions{noun, {}};
  std::ranges::transform(rows, positions.names.begin(), &Row::name);
  return rows.at(positions.parse(name));
}

}  // namespace xdna_gemm
