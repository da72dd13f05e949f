#include "src/verify/inquiry.hpp"

#include <algorithm>
#include <cmath>

#include "src/plan/descriptor_ids.hpp"
#include "src/plan/geometry.hpp"
#include "src/verify/parallel.hpp"

namespace xdna_gemm::verify {
namespace {

Suspect examine(const Inquiry& inquiry, Range rows, Range cols) {
  Suspect tile{rows, cols};
  double largest = -1;
  for (Index row = rows.begin; row < rows.end; ++row) {
    for (Index col = cols.begin; col < cols.end; ++col) {
      const Standing standing = inquiry.standing(row, col);
      if (standing == Standing::right) continue;
      ++tile.wrong_elements;
      tile.certain = tile.certain || standing == Standing::wrong;
      const double error = std::abs(inquiry.c(row, col) - inquiry.band.at(row, col).accurate);
      if (error <= largest) continue;
      largest = error;
      tile.worst = {row, col};
    }
  }
  const float first = inquiry.c(rows.begin, cols.begin);
  tile.uniform = tile.wrong_elements > 0 &&
                 tile.all([&](Index row, Index col) { return alike(inquiry.c(row, col), first); });
  tile.blank = tile.uniform && (first == 0 || std::isnan(first));
  return tile;
}

// Every launch starts at a whole block, so the cut into launches does not matter.
WrongTile locate(const Suspect& tile, const Design& design) {
  const auto row = static_cast<int>(tile.rows.begin / design.tile.m % design.device.core_rows);
  const auto column = static_cast<int>(tile.cols.begin / design.tile.n % design.columns);
  return {.start = {tile.rows.begin, tile.cols.begin},
          .wrong_elements = tile.wrong_elements,
          .core = {row, column},
          .a_shim = default_shim(Operand::a, row / design.rows_per_a_stream(), design),
          .b_shim = default_shim(Operand::b, column, design),
          .c_shim = default_shim(Operand::c, column, design),
          .source = tile.source};
}

}  // namespace

void Inquiry::find_suspects() {
  const Shape tile = design.tile;
  const Index across = ceil_div(c.cols, tile.n);
  open.resize(ceil_div(c.rows, tile.m) * across);
  parallel_for(std::ssize(open), threads, [&](Index index) {
    open[index] = examine(*this, Range{0, c.rows}.from(index / across * tile.m, tile.m),
                          Range{0, c.cols}.from(index % across * tile.n, tile.n));
  });
  std::erase_if(open, [](const Suspect& each) { return each.wrong_elements == 0; });
}

void Inquiry::test(Explanation hypothesis, const std::function<bool(Suspect&)>& explains, Index evidence) {
  std::vector<std::optional<Suspect>> explained(open.size());
  parallel_for(std::ssize(open), threads, [&](Index index) {
    if (Suspect tile = open[index]; explains(tile)) explained[index] = tile;
  });
  std::vector<Suspect> left;
  bool says_little = hypothesis.cause != Cause::unwritten && hypothesis.cause != Cause::unknown;
  for (std::size_t i = 0; i < open.size(); ++i) {
    if (const auto& tile = explained[i]) {
      hypothesis.tiles.push_back(locate(*tile, design));
      evidence -= tile->evidence();
      says_little = says_little && tile->uniform;
    } else {
      left.push_back(open[i]);
    }
  }
  if (evidence > 0 || hypothesis.tiles.empty()) return;
  if (says_little) hypothesis.detail += " (each tile holds one value, which other causes may give too)";
  open = std::move(left);
  explanations.push_back(std::move(hypothesis));
}

void Inquiry::search_each(const std::function<bool(const Suspect&)>& search) {
  int failures_left = 8;
  int successes_left = 64;  // two for each core
  std::vector<Suspect> queue = open;
  std::ranges::stable_sort(queue, std::greater(), &Suspect::evidence);
  for (const Suspect& tile : queue) {
    if (failures_left == 0 || successes_left == 0 || tile.evidence() < least_evidence) return;
    const auto corner = [](const Suspect& each) { return Position{each.rows.begin, each.cols.begin}; };
    if (std::ranges::binary_search(open, corner(tile), {}, corner))
      --(search(tile) ? successes_left : failures_left);
  }
}

}  // namespace xdna_gemm::verify
