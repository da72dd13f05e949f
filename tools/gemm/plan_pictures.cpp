#include "gemm/plan_pictures.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace xdna_gemm::cli {
namespace {

// A hue for each column of cores and a lightness for each row. -1 stands for all of them.
std::string core_colour(int row, int column, const Design& design) {
  return fmt::format("hsl({},{}%,{}%)", (210 + std::max(column, 0) * 360 / design.columns) % 360,
                     column < 0 ? 0 : 55, row < 0 ? 62 : 82 - row * 48 / design.device.core_rows);
}

// Either count may be 0, for a tile that is broadcast that way.
std::string core_cells(int rows, int columns, const Design& design) {
  std::string cells;
  for (int row = 0; row < std::max(rows, 1); ++row) {
    for (int column = 0; column < std::max(columns, 1); ++column) {
      cells += fmt::format(R"(<rect x="{0}" y="{1}" width="{2}" height="{2}" fill="{3}"/>)",
                           column * cell_pixels, row * cell_pixels, cell_pixels - 1,
                           core_colour(rows == 0 ? -1 : row, columns == 0 ? -1 : column, design));
    }
  }
  return cells;
}

// One of M, K and N. A long one loses whole blocks from its middle, which keeps the colours in step.
struct DrawnAxis {
  Index size = 0;
  Index padded = 0;
  Index pixels = 0;
  Index tiles = 0;
  double padding_pixels = 0;

  DrawnAxis(const Plan& plan, Index Shape::* axis, Index max_tiles)
      : size(plan.problem.*axis), padded(plan.padded.*axis), tiles(padded / plan.design.tile.*axis) {
    pixels = std::min(tiles, max_tiles) * cell_pixels;
    padding_pixels =
        static_cast<double>((padded - size) * cell_pixels) / static_cast<double>(plan.design.tile.*axis);
  }

  bool shortened() const { return pixels < tiles * cell_pixels; }
  std::string label(char name) const {
    return fmt::format("{} = {}{}: {} tile{}", name, size,
                       padded == size ? "" : fmt::format(", padded to {}", padded), tiles,
                       tiles == 1 ? "" : "s");
  }
};

std::string drawn_matrix(Operand operand, Index x, Index y, const DrawnAxis& rows, const DrawnAxis& columns) {
  const Index width = columns.pixels;
  const Index height = rows.pixels;
  std::string svg = fmt::format(
      R"svg(<g transform="translate({0},{1})"><text y="-5" class="name">{2}</text><rect width="{3}" height="{4}" fill="url(#{2})"/>)svg",
      x, y, to_string(operand), width, height);
  if (columns.padding_pixels > 0) {
    svg += fmt::format(R"(<rect class="padding" x="{:.1f}" width="{:.1f}" height="{}"/>)",
                       static_cast<double>(width) - columns.padding_pixels, columns.padding_pixels, height);
  }
  if (rows.padding_pixels > 0) {
    svg += fmt::format(R"(<rect class="padding" y="{:.1f}" width="{}" height="{:.1f}"/>)",
                       static_cast<double>(height) - rows.padding_pixels, width, rows.padding_pixels);
  }
  if (columns.shortened()) svg += fmt::format(R"(<path class="gap" d="M{} 0v{}"/>)", width / 2, height);
  if (rows.shortened()) svg += fmt::format(R"(<path class="gap" d="M0 {}h{}"/>)", height / 2, width);
  return svg + "</g>";
}

}  // namespace

std::string tile_patterns(const Design& design) {
  const auto pattern = [&](Operand operand, int rows, int columns) {
    return fmt::format(
        R"(<pattern id="{}" width="{}" height="{}" patternUnits="userSpaceOnUse">{}</pattern>)",
        to_string(operand), std::max(columns, 1) * cell_pixels, std::max(rows, 1) * cell_pixels,
        core_cells(rows, columns, design));
  };
  const int rows = design.device.core_rows;
  return fmt::format(
      R"svg(<svg width="0" height="0" style="position:absolute">{}{}{}<pattern id="hatch" width="5" height="5" )svg"
      R"svg(patternUnits="userSpaceOnUse" patternTransform="rotate(45)"><rect width="5" height="5" fill="#fffa"/>)svg"
      R"svg(<rect width="1" height="5" fill="#333"/></pattern></svg>)svg",
      pattern(Operand::a, rows, 0), pattern(Operand::b, 0, design.columns),
      pattern(Operand::c, rows, design.columns));
}

std::string core_key(const Design& design) {
  return fmt::format(R"(<svg width="{}" height="{}" role="img" aria-label="The cores">{}</svg>)",
                     design.columns * cell_pixels, design.device.core_rows * cell_pixels,
                     core_cells(design.device.core_rows, design.columns, design));
}

std::string tile_picture(const Plan& plan) {
  const DrawnAxis m(plan, &Shape::m, Index{4} * plan.design.device.core_rows);
  const DrawnAxis k(plan, &Shape::k, 12);
  const DrawnAxis n(plan, &Shape::n, 48);
  constexpr Index margin = 24;
  constexpr Index label_pixels = 310;
  constexpr Index labels_height = 64;
  // B stands above C and A to its left, so a tile of C lines up with the tiles that it is made from.
  const Index c_x = std::max(k.pixels + margin, label_pixels);
  const Index c_y = std::max(k.pixels, labels_height) + 2 * margin;
  return fmt::format(
      R"(<svg viewBox="0 0 {0} {1}" width="{0}" role="img" aria-label="The tiles of A, B and C">)"
      R"(<text y="36">{2}</text><text y="56">{3}</text><text y="76">{4}</text>{5}{6}{7}</svg>)",
      c_x + n.pixels, c_y + m.pixels, m.label('M'), k.label('K'), n.label('N'),
      drawn_matrix(Operand::a, c_x - margin - k.pixels, c_y, m, k),
      drawn_matrix(Operand::b, c_x, c_y - margin - k.pixels, k, n), drawn_matrix(Operand::c, c_x, c_y, m, n));
}

std::string block_order_picture(Shape blocks) {
  constexpr Index width = 44;
  constexpr Index height = 20;
  const Index rows = std::min<Index>(blocks.m, 4);
  const Index cols = std::min<Index>(blocks.n, 8);
  std::string cells;
  for (Index cell = 0; cell < rows * cols; ++cell) {
    const Index col = cell / rows;
    const Index row = cell % rows;
    cells +=
        fmt::format(R"(<rect x="{}" y="{}" width="{}" height="{}" fill="{}"/><text x="{}" y="{}">{}</text>)",
                    col * width, row * height, width - 2, height - 2, col % 2 == 0 ? "#cfe0f5" : "#a9c6ea",
                    col * width + 4, row * height + 14, col * blocks.m + row + 1);
  }
  return fmt::format(
      R"(<svg width="{}" height="{}" role="img" aria-label="The order of C's blocks">{}</svg>)", cols * width,
      rows * height, cells);
}

std::string launch_picture(const Plan& plan) {
  constexpr double width = 1000;
  constexpr double least_pixels = 4;  // finer lines would merge
  const double height = std::clamp(24.0 * static_cast<double>(plan.grid.m), 24.0, 120.0);
  const auto share = [&](Index Shape::* axis) {
    return static_cast<double>(plan.launches.front().problem.*axis) / static_cast<double>(plan.padded.*axis);
  };
  return fmt::format(
      R"svg(<svg viewBox="0 0 {0} {1}" width="{0}" role="img" aria-label="The launches over C">)svg"
      R"svg(<pattern id="L{2}" width="{3:.2f}" height="{4:.2f}" patternUnits="userSpaceOnUse">)svg"
      R"svg(<rect class="launch" width="{3:.2f}" height="{4:.2f}"/></pattern>)svg"
      R"svg(<rect width="{0}" height="{1}" fill="url(#L{2})"/></svg>)svg",
      width, height, to_string(plan.problem), std::max(width * share(&Shape::n), least_pixels),
      std::max(height * share(&Shape::m), least_pixels));
}

}  // namespace xdna_gemm::cli
