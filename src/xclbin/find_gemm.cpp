#include "src/xclbin/find_gemm.hpp"

#include <algorithm>

#include "src/xclbin/recogniser.hpp"
#include "src/xclbin/routes.hpp"
#include "support/fail.hpp"

namespace xdna_gemm::xclbin {
namespace {

constexpr int stacked_cores = Device{}.core_rows;

template <class... Args>
void require(bool holds, fmt::format_string<Args...> otherwise, Args&&... args) {
  if (!holds) fail(ErrorCode::bad_file, otherwise, std::forward<Args>(args)...);
}

// One of a core's inputs, back to the host.
struct Input {
  ShimChannel shim;
  DmaChannel sender;  // in a memory tile
  Index address_words = 0;
  TileTraffic traffic;
  std::optional<SlotRoute> slots;
};

// A column of the design: the cores whose tiles of C one memory tile stacks, from the top rows down.
struct Stack {
  ShimChannel shim;
  std::vector<Input> a;  // one for each core
  Input b;
  TileTraffic c;
  int c_buffers = 0;
};

class GemmFinder {
 public:
  explicit GemmFinder(const Configuration& configuration) : configuration_(configuration) {}

  // Throws the reason if there is no GEMM.
  void describe(Xclbin& xclbin) const {
    const std::vector<Stack> stacks = find_stacks();
    require(!stacks.empty(), "no memory tile sends results to the host");
    require(std::ssize(stacks) * stacked_cores == xclbin.cores, "only {} of its {} cores make tiles of C",
            stacks.size() * stacked_cores, xclbin.cores);
    const Stack& first = stacks.front();
    for (const Stack& stack : stacks) {
      require(std::ranges::equal(stack.a, first.a, {}, &Input::sender, &Input::sender),
              "its columns of cores do not share their rows of A");
      require(stack.b.traffic == first.b.traffic && stack.c == first.c &&
                  std::ranges::count(stack.a, first.a.front().traffic, &Input::traffic) == stacked_cores,
              "its cores have tiles of different sizes or layouts");
      xclbin.b.push_back(stack.b.shim);
      if (stack.b.slots) xclbin.slots.push_back(*stack.b.slots);
      xclbin.c.push_back(stack.shim);
    }
    xclbin.a = a_streams(first.a);
    xclbin.columns = static_cast<int>(stacks.size());
    xclbin.c_buffers = first.c_buffers;
    for (const Recogniser recognise : recognisers) {
      for (const KernelReading& reading : recognise(first.a.front().traffic, first.b.traffic, first.c))
        xclbin.readings.push_back(reading);
    }
    require(!xclbin.readings.empty(),
            "its memory tiles do not cut A, B and C into any known kernel's sub-tiles");
  }

 private:
  std::vector<Stack> find_stacks() const {
    std::vector<Stack> stacks;
    const int columns = std::ranges::max(devices(), {}, &Device::columns).columns;
    for (int column = 0; column < columns; ++column) {
      for (int index = 0; index < ShimLimits{}.write_channels; ++index) {
        const auto sender = source_of(configuration_, {{column, shim_row}, index});
        if (sender && sender->tile.row == memory_row)
          stacks.push_back(read_stack({column, Direction::to_host, index}, *sender));
      }
    }
    return stacks;
  }

  Stack read_stack(const ShimChannel& shim, DmaChannel sender) const {
    const std::vector<DmaChannel> outputs = senders_into(sender);
    require(std::ssize(outputs) == stacked_cores, "{} gets the results of {} cores, not of {}",
            to_string(shim), outputs.size(), stacked_cores);
    std::vector<Input> inputs[2];
    for (const DmaChannel& output : outputs) {
      require(configuration_.programmed_cores.contains(output.tile), "{} gets data that no core makes",
              to_string(shim));
      for (const int index : {0, 1}) inputs[index].push_back(read_input({output.tile, index}));
    }
    Stack stack{.shim = shim};
    // B is the input that the whole stack shares, on either of a core's channels.
    const auto is_shared = [&](const Input& input) {
      return std::ranges::count(inputs[0], input.sender, &Input::sender) +
                 std::ranges::count(inputs[1], input.sender, &Input::sender) ==
             stacked_cores;
    };
    for (int core = 0; core < stacked_cores; ++core) {
      const bool b_is_first = is_shared(inputs[0][core]);
      require(b_is_first != is_shared(inputs[1][core]), "the cores behind {} do not share just one input",
              to_string(shim));
      stack.a.push_back(inputs[b_is_first ? 1 : 0][core]);
      stack.b = inputs[b_is_first ? 0 : 1][core];
    }
    const std::vector<BufferWalk> core_buffers = walks_of(configuration_, outputs.front(), Role::sender);
    stack.c = traffic_of(core_buffers, sender);
    stack.c_buffers = static_cast<int>(core_buffers.size());
    return stack;
  }

  Input read_input(DmaChannel receiver) const {
    const auto [column, row] = receiver.tile;
    const auto sender = source_of(configuration_, receiver);
    require(sender && sender->tile.row == memory_row,
            "core ({}, {}) does not get two inputs from memory tiles", column, row);
    if (walks_of(configuration_, *sender, Role::sender).empty()) return read_slots(receiver, *sender);
    const TileTraffic traffic = traffic_of(walks_of(configuration_, receiver, Role::receiver), *sender);
    const std::vector<DmaChannel> origins = senders_into(*sender);
    require(origins.size() == 1 && origins[0].tile.row == shim_row,
            "an input of core ({}, {}) is not from one shim", column, row);
    return {{origins[0].tile.column, Direction::from_host, origins[0].index},
            *sender,
            walks_of(configuration_, *sender, Role::sender).front().address_words,
            traffic};
  }

  // No buffer ties an idle sender to its source, so the tile must have just one idle receiver from a shim.
  Input read_slots(DmaChannel receiver, DmaChannel sender) const {
    const Tile tile = sender.tile;
    SlotRoute route{.drain = {tile.column, false, sender.index}};
    std::vector<ShimChannel> shims;
    for (int index = 0; index < memory_tile_channels; ++index) {
      const std::vector<BufferWalk> filled = walks_of(configuration_, {tile, index}, Role::receiver);
      mark_taken(filled, route);
      mark_taken(walks_of(configuration_, {tile, index}, Role::sender), route);
      const auto source = source_of(configuration_, {tile, index});
      if (!filled.empty() || !source || source->tile.row != shim_row) continue;
      route.fill = {tile.column, true, index};
      shims.push_back({source->tile.column, Direction::from_host, source->index});
    }
    const std::vector<BufferWalk> core_buffers = walks_of(configuration_, receiver, Role::receiver);
    require(shims.size() == 1 && !core_buffers.empty(), "a DMA on a route is not set up");
    return {shims.front(), sender, 0, {core_buffers.front().length_words}, route};
  }

  static void mark_taken(const std::vector<BufferWalk>& walks, SlotRoute& route) {
    for (const BufferWalk& walk : walks) {
      const MemoryDescriptor descriptor = decode_memory_descriptor(walk.words);
      route.taken_descriptors.insert(walk.descriptor);
      route.taken_bytes.push_back({descriptor.address_words * word_bytes, descriptor.length * word_bytes});
      for (const std::optional<LockUse>& use : {descriptor.acquire, descriptor.release}) {
        if (use) route.taken_locks.insert(use->lock);
      }
    }
  }

  TileTraffic traffic_of(const std::vector<BufferWalk>& core_buffers, DmaChannel memory_tile_sender) const {
    const std::vector<BufferWalk> walks = walks_of(configuration_, memory_tile_sender, Role::sender);
    require(!core_buffers.empty() && !walks.empty() && walks.front().pattern,
            "a DMA on a route is not set up");
    return {core_buffers.front().length_words, walks.front().length_words,
            simplest_loops(*walks.front().pattern)};
  }

  // The channels elsewhere that fill the buffers which a memory tile's channel sends, by their place in them.
  std::vector<DmaChannel> senders_into(DmaChannel sender) const {
    const std::vector<BufferWalk> sent = walks_of(configuration_, sender, Role::sender);
    const auto is_sent = [&](const BufferWalk& filled) {
      return std::ranges::any_of(sent, [&](const BufferWalk& walk) {
        return filled.address_words < walk.address_words + walk.length_words &&
               walk.address_words < filled.address_words + filled.length_words;
      });
    };
    std::map<Index, DmaChannel> by_address;
    for (int index = 0; index < memory_tile_channels; ++index) {
      const std::vector<BufferWalk> filled = walks_of(configuration_, {sender.tile, index}, Role::receiver);
      const auto source = source_of(configuration_, {sender.tile, index});
      if (source && std::ranges::any_of(filled, is_sent)) by_address[filled.front().address_words] = *source;
    }
    std::vector<DmaChannel> senders;
    senders.reserve(by_address.size());
    for (const auto& [address, source] : by_address) senders.push_back(source);
    return senders;
  }

  // A stream that feeds several rows must bring their tiles in the order of the stack.
  static std::vector<ShimChannel> a_streams(const std::vector<Input>& rows) {
    std::vector<ShimChannel> streams{rows.front().shim};
    for (std::size_t row = 1; row < rows.size(); ++row) {
      if (rows[row].shim != streams.back()) {
        streams.push_back(rows[row].shim);
      } else {
        require(rows[row].address_words > rows[row - 1].address_words, "it stacks C in another order than A");
      }
    }
    return streams;
  }

  const Configuration& configuration_;
};

}  // namespace

Xclbin find_gemm(const Configuration& configuration) {
  Xclbin bare{.partition_columns = configuration.partition_columns,
              .cores = static_cast<int>(configuration.programmed_cores.size())};
  try {
    Xclbin gemm = bare;
    GemmFinder(configuration).describe(gemm);
    return gemm;
  } catch (const Error& reason) {
    bare.why_not_gemm = reason.what();
    return bare;
  }
}

}  // namespace xdna_gemm::xclbin
