#include "backends/sim/datapath.hpp"

#include <algorithm>

#include "xdna_gemm/arithmetic.hpp"

namespace xdna_gemm::sim {
namespace {

Range nth(Index index, Index length) { return {index * length, (index + 1) * length}; }

template <class T>
const T& item(const std::vector<T>& items, Index index) {
  return items[static_cast<std::size_t>(index)];
}

// Copies runs of words to one place after another.
struct Gatherer {
  std::byte* next;

  // Of a buffer that starts at `first_word`.
  auto from(std::span<const std::byte> buffer, Index first_word = 0) {
    return [=, this](Index place, Index words) {
      next = std::copy_n(buffer.data() + (place - first_word) * word_bytes, words * word_bytes, next);
    };
  }
};

}  // namespace

Datapath::Workspace::Workspace(const Array& array) {
  const auto tile_bytes = [&](Operand operand) { return array.model->tile_words(operand) * word_bytes; };
  a.reserve<std::byte>(array.design.device.core_rows * tile_bytes(Operand::a));
  b.reserve<std::byte>(array.design.columns * tile_bytes(Operand::b));
  c.reserve<std::byte>(tile_bytes(Operand::c));
  cores.core.reserve<std::byte>(
      std::max({tile_bytes(Operand::a), tile_bytes(Operand::b), tile_bytes(Operand::c)}));
  const auto [m, k, n] = array.design.block();
  cores.a.reserve<Bf16>(m * k);
  cores.b.reserve<Bf16>(k * n);
  sums.reserve<float>(m * n);
  exact::reserve_scratch(cores.arithmetic);
}

std::size_t Datapath::Workspace::bytes() const {
  return a.bytes() + b.bytes() + c.bytes() + sums.bytes() + cores.core.bytes() + cores.a.bytes() +
         cores.b.bytes() + cores.arithmetic.bytes();
}

Datapath::Datapath(Array& array, int threads, CpuTarget target)
    : array_(array),
      threads_(threads),
      accumulate_(exact::accumulate_for(target, arithmetic_of(array.design))) {}

std::size_t Datapath::scratch_bytes() const {
  std::size_t bytes = 0;
  for (const Workspace& space : workspaces_) bytes += space.bytes();
  for (const Pool& pool : array_.pools) bytes += pool.bytes.size();
  return bytes;
}

// Threads share out the rows of cores of all rounds, and cut those into strips of columns only if there are
// too few. A flow can be read from any point and no word of C is written twice, so no thread waits.
void Datapath::run(const Work& work, const HostBuffers& host) {
  const Design& design = array_.design;
  const Index core_rows = design.device.core_rows;
  const Index rows = work.rounds * core_rows;
  if (rows == 0) return;
  const Index strips = std::min<Index>(design.columns, ceil_div(threads_, rows));
  const Index team_size = std::min<Index>(usable_threads(threads_), strips * rows);
  while (std::ssize(workspaces_) < team_size) workspaces_.emplace_back(array_);

  // A pool starts with whatever was there. These bytes are blocks that make their results NaN.
  for (Pool& pool : array_.pools)
    pool.bytes.resize(static_cast<std::size_t>(rules_of(design).pool_bytes), std::byte{0xFF});

  run_team(static_cast<int>(team_size), [&](Teammate self) {
    const Range share = self.share(strips * rows);
    for (Index next = share.begin; next < share.end;) {
      const Group group{.round = next % rows / core_rows,
                        .rows = Range{0, core_rows}.from(next % core_rows, share.end - next),
                        .columns = Range{0, design.columns}.part(next / rows, strips)};
      compute(group, work, host, workspaces_[static_cast<std::size_t>(self.index)]);
      next += group.rows.size();
    }
  });
  leave_in_pools(work, host);
}

Index Datapath::pool_word(Index stream) const {
  return item(array_.placement.slots, stream).pool_address / word_bytes;
}

void Datapath::leave_in_pools(const Work& work, const HostBuffers& host) {
  for (Index stream = 0; stream < std::ssize(work.relays); ++stream) {
    std::byte* const pool = array_.pools[static_cast<std::size_t>(stream)].bytes.data();
    for (const SlotPiece& piece : item(work.relays, stream).written) {
      Gatherer slot{pool + (piece.at - pool_word(stream)) * word_bytes};
      item(work.flows[Operand::b], stream)
          .for_each_run({piece.from, piece.from + piece.length}, slot.from(host.b));
    }
  }
}

void Datapath::compute(const Group& group, const Work& work, const HostBuffers& host,
                       Workspace& space) const {
  const Design& design = array_.design;
  const Model& model = *array_.model;
  const auto [m, k, n] = design.tile;
  const auto& [round, rows, columns] = group;
  const auto sums = row_major(space.sums.data<float>(), rows.size() * m, columns.size() * n);
  std::fill_n(sums.data, sums.rows * sums.cols, 0.0F);

  const Index split = design.rows_per_a_stream();
  const Range k_tiles = nth(round, work.k_tiles);
  for (Index tile = k_tiles.begin; tile < k_tiles.end; ++tile) {
    Gatherer a{space.a.data<std::byte>()};
    for (Index y = rows.begin; y < rows.end; ++y) {
      item(work.flows[Operand::a], y / split)
          .for_each_run(nth(tile * split + y % split, model.tile_words(Operand::a)), a.from(host.a));
    }
    Gatherer b{space.b.data<std::byte>()};
    for (Index x = columns.begin; x < columns.end; ++x) {
      work.for_each_run(Operand::b, x, nth(tile, model.tile_words(Operand::b)), b.from(host.b),
                        [&](Index address, Index words) {
                          b.from(item(array_.pools, x).bytes, pool_word(x))(address, words);
                        });
    }
    model.multiply({space.a.data<std::byte>(), space.b.data<std::byte>(), sums, accumulate_}, space.cores);
  }

  for (Index y = rows.begin; y < rows.end; ++y) {
    for (Index x = columns.begin; x < columns.end; ++x) {
      float* next = space.c.data<float>();
      model.send(sums.block((y - rows.begin) * m, (x - columns.begin) * n, m, n), next, space.cores);
      const Range part = nth(round * design.device.core_rows + y, model.tile_words(Operand::c));
      item(work.flows[Operand::c], x).for_each_run(part, [&](Index place, Index words) {
        std::copy_n(next, words, host.c.data() + place);
        next += words;
      });
    }
  }
}

}  // namespace xdna_gemm::sim
