#include "backends/sim/datapath.hpp"

#include <algorithm>

#include "xdna_gemm/arithmetic.hpp"

namespace xdna_gemm::sim {
namespace {

// A memory tile reads its buffer by a pattern, and whoever receives the elements stores them in order.
template <class T>
void transform(const Pattern& pattern, const T* from, T* to) {
  for_each_run(pattern, {0, walk_length(pattern)},
               [&](Index place, Index length) { to = std::copy_n(from + place, length, to); });
}

Range nth(Index index, Index length) { return {index * length, (index + 1) * length}; }

template <class T>
const T& item(const std::vector<T>& items, Index index) {
  return items[static_cast<std::size_t>(index)];
}

}  // namespace

Datapath::Workspace::Workspace(const Design& design) {
  Index largest_words = 0;
  for (const Operand operand : all_operands)
    largest_words = std::max(largest_words, tile_words(operand, design));
  memory_tile.reserve<std::byte>(largest_words * word_bytes);
  core.reserve<std::byte>(largest_words * word_bytes);
  const auto [m, k, n] = design.block();
  a.reserve<Bf16>(m * k);
  b.reserve<Bf16>(k * n);
  sums.reserve<float>(m * n);
  exact::reserve_scratch(arithmetic);
}

std::size_t Datapath::Workspace::bytes() const {
  return memory_tile.bytes() + core.bytes() + a.bytes() + b.bytes() + sums.bytes() + arithmetic.bytes();
}

Datapath::Datapath(const Design& design, int threads, CpuTarget target)
    : design_(design), threads_(threads), accumulate_(exact::accumulate_for(target, arithmetic_of(design))) {
  for (const Operand operand : all_operands) {
    transforms_[operand] = memory_tile_pattern(operand, design);
    layouts_[operand] = subtile_layout(operand, design);
  }
}

std::size_t Datapath::scratch_bytes() const {
  std::size_t bytes = 0;
  for (const Workspace& space : workspaces_) bytes += space.bytes();
  return bytes;
}

// Threads share out the rows of cores of all rounds, and cut those into strips of columns only if there are
// too few. A flow can be read from any point and no word of C is written twice, so no thread waits.
void Datapath::run(const Work& work, const HostBuffers& host) {
  const Index core_rows = design_.device.core_rows;
  const Index rows = work.rounds * core_rows;
  if (rows == 0) return;
  const Index strips = std::min<Index>(design_.columns, ceil_div(threads_, rows));
  const Index team_size = std::min<Index>(usable_threads(threads_), strips * rows);
  while (std::ssize(workspaces_) < team_size) workspaces_.emplace_back(design_);

  run_team(static_cast<int>(team_size), [&](Teammate self) {
    const Range share = self.share(strips * rows);
    for (Index next = share.begin; next < share.end;) {
      const Group group{.round = next % rows / core_rows,
                        .rows = Range{0, core_rows}.from(next % core_rows, share.end - next),
                        .columns = Range{0, design_.columns}.part(next / rows, strips)};
      compute(group, work, host, workspaces_[static_cast<std::size_t>(self.index)]);
      next += group.rows.size();
    }
  });
}

void Datapath::compute(const Group& group, const Work& work, const HostBuffers& host,
                       Workspace& space) const {
  const auto [m, k, n] = design_.tile;
  const auto& [round, rows, columns] = group;
  const auto a = row_major(space.a.data<Bf16>(), rows.size() * m, k);
  const auto b = design_.b_layout == BLayout::col ? col_major(space.b.data<Bf16>(), k, columns.size() * n)
                                                  : row_major(space.b.data<Bf16>(), k, columns.size() * n);
  const auto sums = row_major(space.sums.data<float>(), a.rows, b.cols);
  std::fill_n(sums.data, sums.rows * sums.cols, 0.0F);

  const Index split = design_.rows_per_a_stream();
  const Range k_tiles = nth(round, work.k_tiles);
  for (Index tile = k_tiles.begin; tile < k_tiles.end; ++tile) {
    for (Index y = rows.begin; y < rows.end; ++y) {
      load(Operand::a, item(work.flows[Operand::a], y / split), tile * split + y % split, host.a,
           a.block((y - rows.begin) * m, 0, m, k), space);
    }
    for (Index x = columns.begin; x < columns.end; ++x) {
      load(Operand::b, item(work.flows[Operand::b], x), tile, host.b,
           b.block(0, (x - columns.begin) * n, k, n), space);
    }
    accumulate_(a, b, sums, space.arithmetic);
  }

  for (Index y = rows.begin; y < rows.end; ++y) {
    for (Index x = columns.begin; x < columns.end; ++x) {
      store(sums.block((y - rows.begin) * m, (x - columns.begin) * n, m, n), item(work.flows[Operand::c], x),
            round * design_.device.core_rows + y, host.c, space);
    }
  }
}

// The kernel's idea of a sub-tile and the memory tile's transform are stated apart, so they check each other.
void Datapath::load(Operand operand, const Flow& flow, Index tile, std::span<const Bf16> host,
                    MatrixView<Bf16> to, Workspace& space) const {
  constexpr Index per_word = word_bytes / element_bytes(Operand::a);
  Bf16* next = space.memory_tile.data<Bf16>();
  flow.for_each_run(nth(tile, tile_words(operand, design_)), [&](Index place, Index words) {
    next = std::copy_n(host.data() + place * per_word, words * per_word, next);
  });
  const std::span subtiles(space.core.data<Bf16>(), static_cast<std::size_t>(to.rows * to.cols));
  transform(transforms_[operand], space.memory_tile.data<Bf16>(), subtiles.data());
  unpack_subtiles(subtiles, layouts_[operand], to);
}

void Datapath::store(MatrixView<const float> from, const Flow& flow, Index tile, std::span<float> host,
                     Workspace& space) const {
  const std::span subtiles(space.core.data<float>(), static_cast<std::size_t>(from.rows * from.cols));
  pack_subtiles(from, layouts_[Operand::c], subtiles);
  float* next = space.memory_tile.data<float>();
  transform(transforms_[Operand::c], subtiles.data(), next);
  flow.for_each_run(nth(tile, tile_words(Operand::c, design_)), [&](Index place, Index words) {
    std::copy_n(next, words, host.data() + place);
    next += words;
  });
}

}  // namespace xdna_gemm::sim
