// Words to ops. The words are untrusted: every length is checked against what is left before it is used.
#include "src/stream/layout.hpp"
#include "support/fail.hpp"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm {
namespace {

using Words = std::span<const std::uint32_t>;

StreamHeader decode_header(Words words) {
  if (words.size() < layout::header_words) {
    fail(ErrorCode::bad_file, "{} words are too few for an instruction stream, whose header has {}",
         words.size(), layout::header_words);
  }
  const int version = layout::version.get(words[0]);
  if (version != layout::version_0_1 && version != layout::version_1_0) {
    fail(ErrorCode::bad_file, "an instruction stream of version 0.1 or 1.0 does not start with {:#010x}",
         words[0]);
  }
  if (words.size_bytes() > max_stream_bytes || words[2] > max_stream_ops) {
    fail(ErrorCode::bad_file, "a stream of {} ops in {} bytes is over the limit of {} ops in {} bytes",
         words[2], words.size_bytes(), max_stream_ops, max_stream_bytes);
  }
  if (words[3] != words.size_bytes()) {
    fail(ErrorCode::bad_file, "the stream has {} bytes and its header says {}: it is {}", words.size_bytes(),
         words[3], words.size_bytes() < words[3] ? "cut short" : "followed by something else");
  }
  return {.version = version == layout::version_0_1 ? StreamVersion::v0_1 : StreamVersion::v1_0,
          .generation = layout::generation.get(words[0]),
          .rows = layout::rows.get(words[0]),
          .columns = layout::columns.get(words[1]),
          .memory_tile_rows = layout::memory_tile_rows.get(words[1])};
}

// The words of the op at the front of `rest`, which is not empty.
Words next_op(Words rest, StreamVersion version, std::size_t index) {
  const auto format = layout::find_format(rest[0]);
  if (!format) {
    fail(ErrorCode::bad_file, "op {} has the unknown opcode {:#04x}, so the ops after it cannot be found",
         index, layout::opcode.get(rest[0]));
  }
  const auto [least_words, size_word] = format->extent(version);
  if (rest.size() < least_words) fail(ErrorCode::bad_file, "op {} ({}) is cut short", index, format->name);
  if (size_word == 0) return rest.first(least_words);
  const std::size_t bytes = rest[size_word];
  if (bytes % word_bytes != 0 || bytes / word_bytes < least_words || bytes > rest.size_bytes()) {
    fail(ErrorCode::bad_file, "op {} ({}) claims {} bytes, but can have only whole words from {} to {} bytes",
         index, format->name, bytes, least_words * word_bytes, rest.size_bytes());
  }
  return rest.first(bytes / word_bytes);
}

OtherOp as_other(Words op) { return {{op.begin(), op.end()}}; }

Op decode_wait(Words op) {
  using namespace layout;
  const int direction = wait_direction.get(op[2]);
  if (direction > static_cast<int>(Direction::from_host)) return as_other(op);
  return WaitOp{wait_column.get(op[2]),  wait_row.get(op[2]),     static_cast<Direction>(direction),
                wait_channel.get(op[3]), wait_columns.get(op[3]), wait_rows.get(op[3])};
}

// `op` ends with the offset's low and high words.
Op decode_patch(Words op, std::uint32_t address, std::uint32_t argument) {
  const std::uint64_t offset = std::uint64_t{op.back()} << 32 | op[op.size() - 2];
  if (offset >> layout::host_address_bits != 0) return as_other(op);
  return PatchOp{address, argument, static_cast<Index>(offset)};
}

// An op with a field that our structs have no room for, such as the high word of an address, stays as words.
Op decode_v0_1(Words op) {
  switch (layout::opcode.get(op[0])) {
    case layout::write:
      if (op[3] == 0) return WriteOp{op[2], op[4]};
      break;
    case layout::block_write:
      return BlockWriteOp{op[2], {op.begin() + 4, op.end()}};
    case layout::masked_write:
      if (op[3] == 0) return MaskedWriteOp{op[2], op[4], op[5]};
      break;
    case layout::patch:
      if ((op[5] | op[7] | op[9]) == 0) return decode_patch(op.first(12), op[6], op[8]);
      break;
    case layout::wait:
      return decode_wait(op);
    default:
      break;
  }
  return as_other(op);
}

Op decode_v1_0(Words op) {
  switch (layout::opcode.get(op[0])) {
    case layout::write:
      return WriteOp{op[1], op[2]};
    case layout::block_write:
      return BlockWriteOp{op[1], {op.begin() + 3, op.end()}};
    case layout::masked_write:
      return MaskedWriteOp{op[1], op[2], op[3]};
    case layout::patch:
      return decode_patch(op.first(6), op[2],
                          static_cast<std::uint32_t>(layout::short_patch_argument.get(op[3])));
    case layout::wait:
      return decode_wait(op);
    default:
      return as_other(op);
  }
}

}  // namespace

std::optional<QueuePoll> as_queue_poll(const OtherOp& op) {
  const auto format = op.words.empty() ? std::nullopt : layout::find_format(op.words[0]);
  if (!format || (format->opcode != layout::poll && format->opcode != layout::busy_poll)) return std::nullopt;
  // A poll has the fields of a masked write.
  std::vector<std::uint32_t> as_write = op.words;
  as_write[0] = layout::masked_write;
  const Op fields = as_write.size() == format->v0_1.least_words   ? decode_v0_1(as_write)
                    : as_write.size() == format->v1_0.least_words ? decode_v1_0(as_write)
                                                                  : op;
  const auto* poll = std::get_if<MaskedWriteOp>(&fields);
  if (poll == nullptr || poll->value != 0) return std::nullopt;
  const Register target = identify_register(poll->address);
  if (target.kind != Register::Kind::status) return std::nullopt;
  // Only a wait for the count's top bits to clear puts a bound on it.
  for (const int most_queued : {0, 1, 3}) {
    if (poll->mask == layout::queued_tasks.put(layout::queued_tasks.count() - 1 - most_queued))
      return QueuePoll{target.channel, most_queued};
  }
  return std::nullopt;
}

InstructionStream decode_stream(Words words) {
  InstructionStream stream{decode_header(words)};
  const StreamVersion version = stream.header.version;
  const std::size_t op_count = words[2];
  Words rest = words.subspan(layout::header_words);
  while (!rest.empty() && stream.ops.size() < op_count) {
    const Words op = next_op(rest, version, stream.ops.size());
    stream.ops.push_back(version == StreamVersion::v0_1 ? decode_v0_1(op) : decode_v1_0(op));
    rest = rest.subspan(op.size());
  }
  if (!rest.empty() || stream.ops.size() < op_count) {
    fail(ErrorCode::bad_file, "the stream's header counts {} ops, but it holds {}", op_count,
         rest.empty() ? std::to_string(stream.ops.size()) : "more");
  }
  return stream;
}

}  // namespace xdna_gemm
