#include "tests/support/xclbin_writer.hpp"

#include <cstring>
#include <map>
#include <tuple>
#include <vector>

namespace xdna_gemm::test {
namespace {

using Word = std::uint32_t;
using Dimensions = std::vector<std::pair<Index, Index>>;  // (size, stride) in words, innermost first

enum Side { dma, south, west, north, east };

// The number of each side's first port, in a shim, a memory tile and a core.
constexpr int first_outputs[3][5] = {{0, 2, 8, 12, 18}, {0, 7, 0, 11, 0}, {1, 5, 9, 13, 19}};
constexpr int first_inputs[3][5] = {{0, 2, 10, 14, 18}, {0, 7, 0, 13, 0}, {1, 5, 11, 15, 19}};

// Data that has come into a tile's switch.
struct Arrival {
  int column;
  int row;
  Side side;
  int port;
};

Dimensions to_subtiles(Index rows, Index cols, Index r, Index c, Index per_word) {
  return {{c / per_word, 1}, {r, cols / per_word}, {cols / c, c / per_word}, {rows / r, r * cols / per_word}};
}

class ArrayWriter {
 public:
  ArrayWriter(const Design& design, const Placement& placement) : design_(design) {
    // The FIFOs go above the pool of 39 tiles if that starts the memory, and otherwise below it.
    if (is_fused()) {
      a_address_ += placement.slots.front().pool_address == 0 ? 39 * fused_b_words : 0;
      c_address_ = a_address_ + design.tile.m * design.tile.k;
    }
    for (int stream = 0; stream < design.a_streams(); ++stream) add_a(placement.a[stream], stream);
    for (std::size_t stream = 0; stream < placement.b.size(); ++stream) {
      if (is_fused()) {
        add_slots(placement.b[stream], placement.slots[stream]);
      } else {
        add_b(placement.b[stream]);
      }
    }
    for (const ShimChannel& channel : placement.c) add_c(channel);
  }

  std::vector<Word> commands;

 private:
  static constexpr int rows = 4;
  static constexpr Index fused_b_words = 128 * 64 / 8 * 9 / 4;

  bool is_fused() const { return design_.dataflow == Dataflow::fused; }

  void write(int column, int row, Word offset, Index value) {
    commands.insert(commands.end(), {0x20103, Word(column << 25 | row << 20) | offset, Word(value)});
  }

  void write_block(int column, int row, Word offset, const std::vector<Index>& values) {
    commands.insert(commands.end(),
                    {0xFF0105, Word(values.size() + 2), 0, Word(column << 25 | row << 20) | offset});
    commands.insert(commands.end(), values.begin(), values.end());
  }

  void connect(const Arrival& from, Side side, int port) {
    const int kind = std::min(from.row, 2);
    write(from.column, from.row, (kind == 1 ? 0xB0000 : 0x3F000) + 4 * (first_outputs[kind][side] + port),
          Index{1} << 31 | (first_inputs[kind][from.side] + from.port));
  }

  Arrival hop(const Arrival& from, Side side) {
    const int port = next_free_[{from.column, from.row, side}]++;
    connect(from, side, port);
    const Side opposite[] = {dma, north, east, south, west};
    return {from.column + (side == east) - (side == west), from.row + (side == north) - (side == south),
            opposite[side], port};
  }

  // Starts a channel on a ring of buffers, and returns the channel's number.
  int start_memory_tile(int column, bool sends, Index address, Index spacing, Index length,
                        const Dimensions& walk = {}) {
    const int channel = next_free_[{column, -1, sends}]++;
    const int first = next_free_[{column, -2, 0}];
    next_free_[{column, -2, 0}] += 2;
    for (const int buffer : {0, 1}) {
      std::vector<Index> words{
          length, (first + 1 - buffer) << 20 | 1 << 19 | (address + buffer * spacing), 0, 0, 0, 0, 0, 0};
      words[7] = Index{1} << 31 | 1 << 24 | (65 + first) << 16 | 1 << 15 | 127 << 8 | (64 + first);
      for (std::size_t i = 0; i < walk.size(); ++i)
        words[2 + i] = (i < 3 ? walk[i].first << 17 : 0) | (walk[i].second - 1);
      write_block(column, 1, 0xA0000 + 32 * (first + buffer), words);
    }
    write(column, 1, (sends ? 0xA0634 : 0xA0604) + 8 * channel, first);
    return channel;
  }

  void start_core(int column, int row, Word queue, int first, int buffers, Index length) {
    for (int buffer = 0; buffer < buffers; ++buffer)
      write_block(column, row, 0x1D000 + 32 * (first + buffer),
                  {length, 0, 0, 0, 0, (first + (buffer + 1) % buffers) << 27 | 1 << 26});
    write(column, row, queue, first);
  }

  void deliver(const Arrival& at, int channel, Index length) {
    connect(at, dma, channel);
    start_core(at.column, at.row, 0x1DE04 + 8 * channel, 2 * channel, 2, length);
  }

  void receive_from_host(const ShimChannel& shim, Index address, Index length) {
    const Arrival at = hop({shim.column, 0, south, shim.index == 0 ? 3 : 7}, north);
    connect(at, dma, start_memory_tile(shim.column, false, address, length, length));
  }

  void add_a(const ShimChannel& shim, int stream) {
    const auto [m, k, n] = design_.tile;
    const Shape vmac = core_kernel(design_).vmac;
    const int sharing = design_.rows_per_a_stream();
    const Index words = m * k / 2;
    const Index band = is_fused() ? words / 2 : words;
    receive_from_host(shim, a_address_, sharing * words);
    for (int place = 0; place < sharing; ++place) {
      const Dimensions walk = to_subtiles(m, k, vmac.m, vmac.k, 2);
      Arrival at{
          shim.column, 1, dma,
          start_memory_tile(shim.column, true, a_address_ + place * words, sharing * words, words, walk)};
      while (at.row < 2 + stream * sharing + place) at = hop(at, north);
      deliver(at, 0, band);
      for (Arrival on = at; on.column > 0;) deliver(on = hop(on, west), 0, band);
      for (Arrival on = at; on.column < design_.columns - 1;) deliver(on = hop(on, east), 0, band);
    }
  }

  void add_b(const ShimChannel& shim) {
    const auto [m, k, n] = design_.tile;
    const Shape vmac = core_kernel(design_).vmac;
    const Index words = k * n / 2;
    const Dimensions walk = design_.b_layout == BLayout::row ? to_subtiles(k, n, vmac.k, vmac.n, 2)
                                                             : to_subtiles(n, k, vmac.n, vmac.k, 2);
    receive_from_host(shim, 0x40000, words);
    Arrival at{shim.column, 1, dma, start_memory_tile(shim.column, true, 0x40000, words, words, walk)};
    for (int row = 0; row < rows; ++row) deliver(at = hop(at, north), 1, words);
  }

  // Only the routes and the cores' ends: a stream starts the memory tile's channels.
  void add_slots(const ShimChannel& shim, const SlotPlacement& slots) {
    connect(hop({shim.column, 0, south, shim.index == 0 ? 3 : 7}, north), dma, slots.fill.index);
    Arrival at{shim.column, 1, dma, slots.drain.index};
    for (int row = 0; row < rows; ++row) deliver(at = hop(at, north), 1, fused_b_words);
  }

  void add_c(const ShimChannel& shim) {
    const auto [m, k, n] = design_.tile;
    const auto [r, s, t] = core_kernel(design_).vmac;
    const Index words = m * n;
    for (int row = rows - 1; row >= 0; --row) {
      write_block(shim.column, 2 + row, 0x20000, {1});
      start_core(shim.column, 2 + row, 0x1DE14, 4, design_.c_buffers, words);
      Arrival at{shim.column, 2 + row, dma, 0};
      while (at.row > 1) at = hop(at, south);
      connect(at, dma, start_memory_tile(shim.column, false, c_address_ + row * words, rows * words, words));
    }
    const Dimensions walk{{t, 1}, {n / t, r * t}, {r, t}, {rows * m / r, r * n}};
    const int channel = start_memory_tile(shim.column, true, c_address_, rows * words, rows * words, walk);
    connect(hop({shim.column, 1, dma, channel}, south), south, 2 + shim.index);
  }

  const Design& design_;
  Index a_address_ = 0x20000;  // in words; the memory tile's own start here
  Index c_address_ = 0x50000;
  std::map<std::tuple<int, int, int>, int> next_free_;
};

void put(std::string& bytes, std::size_t offset, Word value) {
  std::memcpy(&bytes[offset], &value, sizeof value);
}

}  // namespace

Placement compiler_placement(const Design& design, int seed) {
  Placement placement = default_placement(design);
  for (const Operand operand : {Operand::a, Operand::b, Operand::c}) {
    for (ShimChannel& channel : placement.channels(operand)) {
      channel.column = (design.columns - channel.column + seed) % design.columns;
      channel.index = 1 - channel.index;
    }
  }
  for (int index = seed; CorePlacement& core : placement.cores) {
    ++index;
    core = {.parameter_address = static_cast<std::uint32_t>(0x8000 + 32 * index), .lock = index % core_locks};
  }
  for (std::size_t stream = 0; stream < placement.slots.size(); ++stream) {
    SlotPlacement& slots = placement.slots[stream];
    slots.column = placement.b[stream].column;
    slots.pool_address = 0x28000 + 32 * (seed % 32);
    slots.drain.index = 3;
    for (int slot = 0; slot < SlotTasks::slots; ++slot) {
      slots.fill.descriptors.at(slot) = 39 - slot;
      slots.drain.descriptors.at(slot) = 24 + (slot + seed) % SlotTasks::slots;
      slots.fill.locks.at(slot) = 20 + 2 * slot;
      slots.drain.locks.at(slot) = 21 + 2 * slot;
    }
  }
  return placement;
}

std::string make_pdi(const Design& design, const Placement& placement) {
  constexpr Word image_header = 16;
  constexpr Word cdo = 32;
  const std::vector<Word> commands = ArrayWriter(design, placement).commands;
  std::vector<Word> words(cdo + 5);
  words[8] = image_header;
  words[image_header + 1] = commands.size() + 5;
  words[image_header + 8] = cdo;
  words[cdo + 1] = 'C' | 'D' << 8 | 'O' << 16;
  words[cdo + 3] = commands.size();
  words.insert(words.end(), commands.begin(), commands.end());
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(Word)};
}

std::string make_xclbin(const Design& design, const Placement& placement) {
  constexpr Word partition = 0x1C8 + 40;
  constexpr Word entry = 184;
  constexpr Word image = entry + 96;
  const std::string pdi = make_pdi(design, placement);
  std::string bytes = "xclbin2";
  bytes.resize(partition + image);
  bytes += pdi;
  put(bytes, 0x130, bytes.size());
  put(bytes, 0x1C0, 1);
  put(bytes, 0x1C8, 32);
  put(bytes, 0x1C8 + 24, partition);
  put(bytes, 0x1C8 + 32, bytes.size() - partition);
  put(bytes, partition + 32, placement.partition_columns);
  put(bytes, partition + 120, 1);
  put(bytes, partition + 124, entry);
  put(bytes, partition + entry + 16, pdi.size());
  put(bytes, partition + entry + 20, image);
  return bytes;
}

}  // namespace xdna_gemm::test
