// An instruction stream is the list of register writes and waits that the NPU's firmware runs for one
// command. This header is its syntax, for any design: registers.hpp says what the addresses mean, and
// placement.hpp makes the stream of a GEMM. docs/instruction-streams.md has the format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "xdna_gemm/export.h"
#include "xdna_gemm/registers.hpp"

namespace xdna_gemm {

// Each is over ten times what the tallest launch needs.
inline constexpr std::size_t max_stream_bytes = std::size_t{1} << 24;
inline constexpr std::size_t max_stream_ops = std::size_t{1} << 18;

enum class StreamVersion {
  v0_1,  // what the compiler writes today
  v1_0,  // from 2024, with shorter ops
};

struct StreamHeader {
  StreamVersion version = StreamVersion::v0_1;
  int generation = 0;  // as in Device::stream
  int rows = 0;
  int columns = 0;
  int memory_tile_rows = 0;
  friend bool operator==(const StreamHeader&, const StreamHeader&) = default;
};

struct WriteOp {
  std::uint32_t address = 0;
  std::uint32_t value = 0;
  friend bool operator==(const WriteOp&, const WriteOp&) = default;
};

struct BlockWriteOp {
  std::uint32_t address = 0;  // of the first value; the others follow word by word
  std::vector<std::uint32_t> values;
  friend bool operator==(const BlockWriteOp&, const BlockWriteOp&) = default;
};

// Changes only the bits in `mask`.
struct MaskedWriteOp {
  std::uint32_t address = 0;
  std::uint32_t value = 0;
  std::uint32_t mask = 0;
  friend bool operator==(const MaskedWriteOp&, const MaskedWriteOp&) = default;
};

// Points a descriptor into one of the command's buffers, in place of the address that it was written with.
struct PatchOp {
  std::uint32_t address = 0;   // of the descriptor's address word
  std::uint32_t argument = 0;  // for a GEMM, 0, 1 and 2 are A, B and C
  Index offset_bytes = 0;      // from 0 to 2^48 - 1
  friend bool operator==(const PatchOp&, const PatchOp&) = default;
};

// Blocks until a token has come from this channel of each tile in a rectangle.
struct WaitOp {
  int column = 0;
  int row = 0;
  Direction direction = Direction::to_host;
  int channel = 0;
  int columns = 1;
  int rows = 1;
  friend bool operator==(const WaitOp&, const WaitOp&) = default;
};

// Any other op, such as a poll or a preemption point.
struct OtherOp {
  std::vector<std::uint32_t> words;  // all of them; the opcode is the low byte of the first
  friend bool operator==(const OtherOp&, const OtherOp&) = default;
};

using Op = std::variant<WriteOp, BlockWriteOp, MaskedWriteOp, PatchOp, WaitOp, OtherOp>;

// A poll that blocks until a channel's queue has room. Newer compilers put one before a write to the queue.
struct QueuePoll {
  ShimChannel channel;
  int most_queued = 0;  // behind the task that runs

  int most_unfinished() const { return most_queued + 1; }
  friend bool operator==(const QueuePoll&, const QueuePoll&) = default;
};

// None unless the op is such a poll.
XDNA_GEMM_API std::optional<QueuePoll> as_queue_poll(const OtherOp& op);

struct InstructionStream {
  StreamHeader header;
  std::vector<Op> ops;  // messages name an op by its index here
  friend bool operator==(const InstructionStream&, const InstructionStream&) = default;
};

// Any words are safe to pass. Throws ErrorCode::bad_file, naming the op, unless they are one whole stream.
XDNA_GEMM_API InstructionStream decode_stream(std::span<const std::uint32_t> words);

// The inverse, in the header's version.
XDNA_GEMM_API std::vector<std::uint32_t> assemble_stream(const InstructionStream& stream);

// Reads raw little-endian words, or text with a hex word on each line, whatever the file's name.
XDNA_GEMM_API std::vector<std::uint32_t> read_stream_file(const std::filesystem::path& path);

// Writes raw words, atomically.
XDNA_GEMM_API void write_stream_file(const std::filesystem::path& path, std::span<const std::uint32_t> words);

XDNA_GEMM_API std::string_view to_string(StreamVersion version);  // "0.1" or "1.0"
// Such as "write 0x1 to tile (0, 2) lock 0".
XDNA_GEMM_API std::string to_string(const Op& op);

}  // namespace xdna_gemm
