#include "src/xclbin/configuration.hpp"

#include <algorithm>

#include "src/stream/bit_field.hpp"
#include "support/fail.hpp"

namespace xdna_gemm::xclbin {
namespace {

// One layer of the file. Every access is checked against its end.
class Layer {
 public:
  Layer(std::string_view name, std::string_view bytes) : name_(name), bytes_(bytes) {}

  std::uint64_t size() const { return bytes_.size(); }

  Layer part(std::string_view name, std::uint64_t offset, std::uint64_t size) const {
    if (offset > bytes_.size() || size > bytes_.size() - offset) {
      fail(ErrorCode::bad_file, "it is cut short or damaged: {} lies outside {}", name, name_);
    }
    return {name, bytes_.substr(offset, size)};
  }

  template <class T = std::uint32_t>
  std::uint64_t at(std::uint64_t offset) const {
    T value{};
    part("a field", offset, sizeof value).bytes_.copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  std::uint32_t word(std::uint64_t index) const { return static_cast<std::uint32_t>(at(index * word_bytes)); }
  Layer words(std::string_view name, std::uint64_t first, std::uint64_t count) const {
    return part(name, first * word_bytes, count * word_bytes);
  }

 private:
  std::string_view name_;
  std::string_view bytes_;
};

// The offsets are those of `axlf` and `axlf_section_header` in XRT's xclbin.h.
Layer find_partition(const Layer& file) {
  constexpr std::uint64_t aie_partition_kind = 32;
  constexpr std::uint64_t header_bytes = 40;
  file.part("its stated length", 0, file.at<std::uint64_t>(0x130));
  const Layer table = file.part("the table of sections", 0x1C8, file.at(0x1C0) * header_bytes);
  for (std::uint64_t header = 0; header < table.size(); header += header_bytes) {
    if (table.at(header) != aie_partition_kind) continue;
    return file.part("the partition", table.at<std::uint64_t>(header + 24),
                     table.at<std::uint64_t>(header + 32));
  }
  fail(ErrorCode::bad_file, "it has no AIE_PARTITION section, so it is for an FPGA and not for an NPU");
}

// `aie_partition` and `aie_pdi`, in the same header.
Layer find_pdi(const Layer& partition) {
  if (const std::uint64_t count = partition.at(120); count != 1) {
    fail(ErrorCode::bad_file,
         "it holds {} configurations, and a GEMM has one: build it without --xclbin-input", count);
  }
  const Layer entry = partition.part("the PDI's entry", partition.at(124), 24);
  return partition.part("the PDI", entry.at(20), entry.at(16));
}

Layer find_commands(const Layer& pdi) {
  constexpr std::uint32_t cdo_tag = 0x004F4443;  // "CDO"
  constexpr std::uint64_t cdo_header_words = 5;
  const Layer image = pdi.words("the PDI's partition header", pdi.word(8), 9);
  const Layer cdo = pdi.words("the CDO", image.word(8), image.word(1));
  if (cdo.word(1) != cdo_tag) fail(ErrorCode::bad_file, "its PDI holds no CDO, so no register can be read");
  return cdo.words("the CDO's commands", cdo_header_words, cdo.word(3));
}

class Recorder {
 public:
  explicit Recorder(Configuration& configuration) : configuration_(configuration) {}

  // Other commands only wait or mark time.
  void run(int opcode, const Layer& arguments) {
    const auto word = [&](std::uint64_t index) { return arguments.word(index); };
    switch (opcode) {
      case masked_write:
        return write(word(0), word(2), word(1));
      case plain_write:
        return write(word(0), word(1));
      case long_masked_write:
        return write(word(1), word(3), word(2));
      case long_write:
        return write(word(1), word(2));
      case block_write:
        for (std::uint32_t i = 2; i < arguments.size() / word_bytes; ++i)
          write(word(1) + (i - 2) * word_bytes, word(i));
        return;
      default:
        return;
    }
  }

 private:
  // A long command, and a block write, starts with the high word of its address.
  enum Opcode {
    masked_write = 0x102,
    plain_write = 0x103,
    block_write = 0x105,
    long_masked_write = 0x107,
    long_write = 0x108
  };

  // The 4 KiB pages of the DMAs and the stream switches. Leaving the rest out bounds the memory.
  static bool is_wanted(const TileAddress& tile) {
    const std::uint32_t page = tile.offset >> 12;
    return tile.row == memory_row ? page == 0xA0 || page == 0xB0 : page == 0x1D || page == 0x3F;
  }

  void write(std::uint32_t address, std::uint32_t value, std::uint32_t mask = ~std::uint32_t{0}) {
    constexpr std::uint32_t program_memory = 0x20000;
    const TileAddress tile = split_address(address);
    const auto holds_tile = [&](const Device& device) {
      return tile.column < device.columns && tile.row < device.rows();
    };
    if (std::ranges::none_of(devices(), holds_tile)) {
      fail(ErrorCode::bad_file, "it configures tile ({}, {}), which no known NPU has", tile.column, tile.row);
    }
    if (tile.row > memory_row && tile.offset == program_memory)
      configuration_.programmed_cores.insert({tile.column, tile.row});
    if (!is_wanted(tile)) return;
    std::uint32_t& held = configuration_.registers[address];
    held = (held & ~mask) | (value & mask);
  }

  Configuration& configuration_;
};

}  // namespace

Configuration read_configuration(std::string_view file) {
  constexpr BitField opcode{"opcode", 0, 16};
  constexpr BitField short_length{"length", 16, 8};
  constexpr std::uint64_t length_follows = 255;

  const Layer partition = find_partition({"the file", file});
  const Layer commands = find_commands(find_pdi(partition));
  Configuration configuration{.partition_columns = static_cast<int>(partition.at<std::uint16_t>(32))};
  Recorder recorder(configuration);
  for (std::uint64_t next = 0; next < commands.size() / word_bytes;) {
    const std::uint32_t head = commands.word(next++);
    std::uint64_t length = short_length.get(head);
    if (length == length_follows) length = commands.word(next++);
    recorder.run(opcode.get(head), commands.words("a command", next, length));
    next += length;
  }
  return configuration;
}

}  // namespace xdna_gemm::xclbin
