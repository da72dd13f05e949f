#include "gemm/check_page.hpp"

#include <fmt/format.h>

#include <map>

#include "gemm/plan_page.hpp"
#include "gemm/plan_pictures.hpp"

namespace xdna_gemm::cli {
namespace {

// In the order of Cause.
std::string_view mark_of(Cause cause) {
  return std::string_view("UMTKBRFS?").substr(static_cast<std::size_t>(cause), 1);
}

std::string marked_cell(Position cell, std::string_view mark, std::string_view title) {
  return fmt::format(R"(<g class="wrong"><title>{}</title><rect x="{}" y="{}" width="{}" height="{}"/>)"
                     R"(<text x="{}" y="{}">{}</text></g>)",
                     title, cell.col * cell_pixels + 2, cell.row * cell_pixels + 2, cell_pixels - 5,
                     cell_pixels - 5, cell.col * cell_pixels + 4, cell.row * cell_pixels + 11, mark);
}

// The colours are those of the cores, which repeat over C as they lie in the array.
std::string marked_grid(Index rows, Index cols, std::string_view label, std::string_view marks) {
  return fmt::format(
      R"svg(<div style="overflow:auto;flex:none"><svg width="{0}" height="{1}" style="max-width:none" role="img" aria-label="{2}">)svg"
      R"svg(<rect width="{0}" height="{1}" fill="url(#C)"/>{3}</svg></div>)svg",
      cols * cell_pixels, rows * cell_pixels, label, marks);
}

}  // namespace

std::string check_page(const Verdict& verdict) {
  const Design& design = verdict.design;
  std::string tiles;
  std::string table;
  std::map<Position, Index> by_core;
  for (const Explanation& explanation : verdict.explanations) {
    const std::string_view mark = mark_of(explanation.cause);
    table += fmt::format("<tr><td><b>{}</b><td>{}", mark, html_escaped(to_string(explanation)));
    for (const WrongTile& tile : explanation.tiles) {
      ++by_core[tile.core];
      tiles += marked_cell({tile.start.row / design.tile.m, tile.start.col / design.tile.n}, mark,
                           fmt::format("({}, {}): {} wrong, {}", tile.start.row, tile.start.col,
                                       tile.wrong_elements, to_string(explanation.cause)));
    }
  }
  std::string cores;
  for (const auto& [core, count] : by_core)
    cores += marked_cell(core, "", fmt::format("Core ({}, {}): {} wrong tiles", core.row, core.col, count));

  const std::string body = fmt::format(
      R"({}<p>{}</p><h2>{}</h2><table>{}</table>
<h3>The cores</h3><div class="key">{}<small>A marked core made a wrong tile. A tile of A goes to a row of cores, and a
tile of B to a column, so a whole row or column points to that operand's stream.</small></div>
<h3>The tiles of C <small>in the colours of their cores</small></h3>{})",
      tile_patterns(design), html_escaped(to_string(design)),
      verdict.passed() ? to_string(verdict) : fmt::format("Wrong tiles: {}", verdict.tiles().size()), table,
      marked_grid(design.device.core_rows, design.columns, "The cores", cores),
      marked_grid(ceil_div(verdict.problem.m, design.tile.m), ceil_div(verdict.problem.n, design.tile.n),
                  "The tiles of C", tiles));
  return whole_page("Check of " + to_string(verdict.problem), body);
}

}  // namespace xdna_gemm::cli
