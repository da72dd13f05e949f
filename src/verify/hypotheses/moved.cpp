// The values are right, but lie in the wrong places.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "src/verify/inquiry.hpp"
#include "xdna_gemm/subtile.hpp"

namespace xdna_gemm::verify {
namespace {

// `source` says where the value at a place belongs. Past C's edge lies padding, whose sums are zero.
template <class Source>
bool holds_values_of(const Inquiry& inquiry, const Suspect& tile, const Source& source) {
  return tile.all([&](Index row, Index col) {
    const Position from = source(row, col);
    if (from.row >= inquiry.c.rows || from.col >= inquiry.c.cols) return inquiry.c(row, col) == 0;
    return inquiry.band.fits(inquiry.band.at(from.row, from.col), inquiry.seen(row, col));
  });
}

// C is cut into blocks, and `source` reorders the inside of each.
template <class Source>
void test_within_blocks(Inquiry& inquiry, const Explanation& hypothesis, Index height, Index width,
                        const Source& source) {
  inquiry.test(hypothesis, [&](const Suspect& tile) {
    return holds_values_of(inquiry, tile, [&](Index row, Index col) {
      const Position inside = source(row % height, col % width);
      return Position{row - row % height + inside.row, col - col % width + inside.col};
    });
  });
}

void test_transposed_blocks(Inquiry& inquiry, std::string_view what, Index height, Index width) {
  const Explanation hypothesis{Cause::transposed,
                               fmt::format("{} of {}x{} is transposed", what, height, width)};
  test_within_blocks(inquiry, hypothesis, height, width, [=](Index row, Index col) {
    return Position{(row * width + col) % height, (row * width + col) / height};
  });
  if (height == width) return;
  test_within_blocks(inquiry, hypothesis, height, width, [=](Index row, Index col) {
    return Position{(col * height + row) / width, (col * height + row) % width};
  });
}

// It wraps round C's edges. With `carries`, what leaves a row enters the next, as when a buffer is shifted.
struct Shift {
  Position by;
  bool carries = false;
  ConstView c;

  Position operator()(Index row, Index col) const {
    const Index carried = carries ? (col + by.col) / c.cols : 0;
    return {(row + by.row + carried) % c.rows, (col + by.col) % c.cols};
  }
};

bool test_shift(Inquiry& inquiry, const Suspect& first, const Shift& shift) {
  if (!holds_values_of(inquiry, first, shift)) return false;
  const auto nearest = [](Index by, Index size) { return by > size / 2 ? by - size : by; };
  const Index cols = nearest(shift.by.col, shift.c.cols);
  const Index rows =
      nearest((shift.by.row + (shift.carries && cols < 0 ? 1 : 0)) % shift.c.rows, shift.c.rows);
  inquiry.test(
      {Cause::misplaced, fmt::format("each value belongs {:+} rows and {:+} columns away", rows, cols)},
      [&](Suspect& tile) {
        tile.source = shift(tile.rows.begin, tile.cols.begin);
        return holds_values_of(inquiry, tile, shift);
      });
  return true;
}

}  // namespace

void test_transpositions(Inquiry& inquiry) {
  const Shape tile = inquiry.design.tile;
  const Shape block = inquiry.design.block();
  const Shape shape = inquiry.shape();
  const SubtileLayout sub = subtile_layout(Operand::c, inquiry.design);
  test_transposed_blocks(inquiry, "the whole C", shape.m, shape.n);
  test_transposed_blocks(inquiry, "the padded C", round_up(shape.m, block.m), round_up(shape.n, block.n));
  test_transposed_blocks(inquiry, "each tile", tile.m, tile.n);
  test_transposed_blocks(inquiry, "each sub-tile", sub.rows, sub.cols);
  for (const Index side : {Index{4}, Index{8}, Index{16}, std::min(tile.m, tile.n)})
    test_transposed_blocks(inquiry, "each square", side, side);

  const Index across = tile.n / sub.cols;
  test_within_blocks(inquiry, {Cause::misplaced, "each tile is still in the kernel's order of sub-tiles"},
                     tile.m, tile.n, [&](Index row, Index col) {
                       const auto [which, inside] = std::div(row * tile.n + col, sub.rows * sub.cols);
                       return Position{which / across * sub.rows + inside / sub.cols,
                                       which % across * sub.cols + inside % sub.cols};
                     });
}

void test_other_tiles(Inquiry& inquiry) {
  if (inquiry.open.empty()) return;
  struct Corner {
    Position place;
    Interval values;  // that a tile from there may start with
  };
  std::vector<Corner> corners;
  for (Index row = 0; row < inquiry.c.rows; row += inquiry.design.tile.m) {
    for (Index col = 0; col < inquiry.c.cols; col += inquiry.design.tile.n) {
      const Interval back = inquiry.band.shifts(inquiry.band.at(row, col), {0, 0});
      corners.push_back({{row, col}, {-back.high, -back.low}});
    }
  }
  inquiry.test({Cause::misplaced, "each holds the right values of another tile"}, [&](Suspect& tile) {
    const Interval first = inquiry.seen(tile.rows.begin, tile.cols.begin);
    return tile.evidence() >= least_evidence && std::ranges::any_of(corners, [&](const Corner& corner) {
             if (std::max(first.low, corner.values.low) > std::min(first.high, corner.values.high))
               return false;
             tile.source = corner.place;
             return holds_values_of(inquiry, tile, [&](Index row, Index col) {
               return Position{corner.place.row + row - tile.rows.begin,
                               corner.place.col + col - tile.cols.begin};
             });
           });
  });
}

// Looks all over C for the tile's worst value.
void test_shifts(Inquiry& inquiry) {
  const ConstView c = inquiry.c;
  inquiry.search_each([&](const Suspect& tile) {
    const Interval sought = inquiry.seen(tile.worst.row, tile.worst.col);
    int tries_left = 1 << 16;  // where values repeat, every place would be tried
    for (Index row = 0; row < c.rows && tries_left > 0; ++row) {
      for (Index col = 0; col < c.cols; ++col) {
        if (!inquiry.band.fits(inquiry.band.at(row, col), sought)) continue;
        --tries_left;
        const Position by{(row - tile.worst.row + c.rows) % c.rows, (col - tile.worst.col + c.cols) % c.cols};
        const Position flat{(by.row + c.rows - (col < tile.worst.col ? 1 : 0)) % c.rows, by.col};
        if (test_shift(inquiry, tile, {by, false, c}) || test_shift(inquiry, tile, {flat, true, c}))
          return true;
      }
    }
    return false;
  });
}

}  // namespace xdna_gemm::verify
