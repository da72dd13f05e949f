#include "src/xclbin/routes.hpp"

#include <array>
#include <set>
#include <span>

#include "src/stream/bit_field.hpp"

namespace xdna_gemm::xclbin {
namespace {

enum class Side { other, dma, south, west, north, east };

struct Port {
  Side side = Side::other;
  int index = 0;
};

struct PortGroup {
  Side side;
  int count;
};

// A switch numbers its ports in this order. Each output has a register that names the input which feeds it.
struct Switch {
  std::uint32_t base;
  std::vector<PortGroup> outputs;
  std::vector<PortGroup> inputs;
};

const Switch& switch_of(Tile tile) {
  using enum Side;
  static const Switch shim{0x3F000,
                           {{other, 2}, {south, 6}, {west, 4}, {north, 6}, {east, 4}},
                           {{other, 2}, {south, 8}, {west, 4}, {north, 4}, {east, 4}}};
  static const Switch memory{0xB0000,
                             {{dma, 6}, {other, 1}, {south, 4}, {north, 6}},
                             {{dma, 6}, {other, 1}, {south, 6}, {north, 4}}};
  static const Switch core{0x3F000,
                           {{other, 1}, {dma, 2}, {other, 2}, {south, 4}, {west, 4}, {north, 6}, {east, 4}},
                           {{other, 1}, {dma, 2}, {other, 2}, {south, 6}, {west, 4}, {north, 4}, {east, 4}}};
  return tile.row == shim_row ? shim : tile.row == memory_row ? memory : core;
}

std::optional<int> number_of(Port port, std::span<const PortGroup> groups) {
  int first = 0;
  for (const auto [side, count] : groups) {
    if (side == port.side && port.index < count) return first + port.index;
    first += count;
  }
  return std::nullopt;
}

Port port_numbered(int number, std::span<const PortGroup> groups) {
  for (const auto [side, count] : groups) {
    if (number < count) return {side, number};
    number -= count;
  }
  return {};
}

Port input_feeding(const Configuration& configuration, Tile tile, Port output) {
  constexpr BitField input_number{"input", 0, 7};
  constexpr BitField mode{"mode", 30, 2};
  constexpr int circuit = 2;  // enabled, and without packets
  const Switch& ports = switch_of(tile);
  const auto number = number_of(output, ports.outputs);
  const std::uint32_t setting =
      number ? configuration.find(tile, ports.base + *number * word_bytes).value_or(0) : 0;
  return mode.get(setting) == circuit ? port_numbered(input_number.get(setting), ports.inputs) : Port{};
}

// A shim's DMA hangs off these southern ports.
constexpr std::array shim_receiver_ports{2, 3};
constexpr std::array shim_sender_ports{3, 7};

std::optional<DmaChannel> shim_sender(Tile tile, int southern_port) {
  for (int index = 0; index < std::ssize(shim_sender_ports); ++index) {
    if (shim_sender_ports[index] == southern_port) return DmaChannel{tile, index};
  }
  return std::nullopt;
}

struct DmaLayout {
  std::uint32_t descriptors;
  std::uint32_t receiver_queues;
  std::uint32_t sender_queues;
  BitField first_descriptor;
  BitField length;  // in word 0
  int address_word;
  BitField address;
  int next_word;
  BitField chained;
  BitField next;
};

constexpr DmaLayout memory_dma{0xA0000,
                               0xA0604,
                               0xA0634,
                               {"descriptor", 0, 6},
                               {"length", 0, 17},
                               1,
                               {"address", 0, 19},
                               1,
                               {"chained", 19, 1},
                               {"next", 20, 6}};
constexpr DmaLayout core_dma{0x1D000,
                             0x1DE04,
                             0x1DE14,
                             {"descriptor", 0, 4},
                             {"length", 0, 14},
                             0,
                             {"address", 14, 14},
                             5,
                             {"chained", 26, 1},
                             {"next", 27, 4}};
constexpr std::uint32_t descriptor_bytes = 32;
constexpr std::uint32_t channel_bytes = 8;

// Words 2 to 5 each hold a step, and all but the last a wrap. A wrap of 0 never wraps.
std::optional<Pattern> memory_tile_walk(const DescriptorWords& words, Index length) {
  constexpr BitField step{"step", 0, 17, 1};
  constexpr BitField wrap{"wrap", 17, 10};
  Pattern pattern;
  for (std::size_t level = 0; level < pattern.sizes.size() && length > 1; ++level) {
    const std::uint32_t word = words[2 + level];
    const bool wraps = level + 1 < pattern.sizes.size() && wrap.get(word) != 0;
    const Index size = wraps ? std::min<Index>(wrap.get(word), length) : length;
    if (length % size != 0) return std::nullopt;
    length /= size;
    pattern.sizes[3 - level] = size;
    pattern.strides[3 - level] = step.get(word);
  }
  return pattern;
}

}  // namespace

std::optional<DmaChannel> source_of(const Configuration& configuration, DmaChannel receiver) {
  constexpr int max_hops = 256;  // a damaged file's route may be a ring
  Tile tile = receiver.tile;
  Port output = tile.row == shim_row ? Port{Side::south, shim_receiver_ports.at(receiver.index)}
                                     : Port{Side::dma, receiver.index};
  for (int hop = 0; hop < max_hops; ++hop) {
    const auto [side, index] = input_feeding(configuration, tile, output);
    switch (side) {
      case Side::other:
        return std::nullopt;
      case Side::dma:
        return DmaChannel{tile, index};
      case Side::south:
        if (tile.row == shim_row) return shim_sender(tile, index);
        --tile.row;
        output = {Side::north, index};
        break;
      case Side::north:
        ++tile.row;
        output = {Side::south, index};
        break;
      case Side::west:
        --tile.column;
        output = {Side::east, index};
        break;
      case Side::east:
        ++tile.column;
        output = {Side::west, index};
        break;
    }
  }
  return std::nullopt;
}

std::vector<BufferWalk> walks_of(const Configuration& configuration, DmaChannel channel, Role role) {
  const bool in_memory_tile = channel.tile.row == memory_row;
  const DmaLayout& dma = in_memory_tile ? memory_dma : core_dma;
  const std::uint32_t queues = role == Role::sender ? dma.sender_queues : dma.receiver_queues;
  const auto task = configuration.find(channel.tile, queues + channel.index * channel_bytes);
  if (!task) return {};

  std::vector<BufferWalk> walks;
  std::set<int> seen;
  for (int id = dma.first_descriptor.get(*task); seen.insert(id).second;) {
    DescriptorWords words{};
    for (std::uint32_t i = 0; i < words.size(); ++i)
      words[i] = configuration.find(channel.tile, dma.descriptors + id * descriptor_bytes + i * word_bytes)
                     .value_or(0);
    const Index length = dma.length.get(words[0]);
    walks.push_back({dma.address.get(words[dma.address_word]), length,
                     in_memory_tile ? memory_tile_walk(words, length) : std::nullopt, id, words});
    if (dma.chained.get(words[dma.next_word]) != 0) id = dma.next.get(words[dma.next_word]);
  }
  return walks;
}

}  // namespace xdna_gemm::xclbin
