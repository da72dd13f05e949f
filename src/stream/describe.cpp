// Ops as text, for listings and messages.
#include <fmt/ranges.h>

#include "src/stream/layout.hpp"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm {
namespace {

std::string name_of(std::uint32_t address) { return to_string(identify_register(address)); }

std::string describe(const WriteOp& op) {
  return fmt::format("write {:#x} to {}", op.value, name_of(op.address));
}

std::string describe(const BlockWriteOp& op) {
  return fmt::format("write {} words from {}", op.values.size(), name_of(op.address));
}

std::string describe(const MaskedWriteOp& op) {
  return fmt::format("write {:#x} under mask {:#x} to {}", op.value, op.mask, name_of(op.address));
}

std::string describe(const PatchOp& op) {
  return fmt::format("point {} at argument {} + {} bytes", name_of(op.address), op.argument, op.offset_bytes);
}

std::string describe(const WaitOp& op) {
  if (op.row == 0 && op.rows == 1 && op.columns == 1) {
    return "wait for " + to_string(ShimChannel{op.column, op.direction, op.channel});
  }
  return fmt::format("wait for {} channel {} of {} x {} tiles from ({}, {})",
                     op.direction == Direction::to_host ? "write" : "read", op.channel, op.columns, op.rows,
                     op.column, op.row);
}

std::string describe(const OtherOp& op) {
  if (const auto poll = as_queue_poll(op))
    return fmt::format("poll until {} queues at most {} tasks", to_string(poll->channel), poll->most_queued);
  constexpr std::size_t max_shown_words = 12;
  const auto format = op.words.empty() ? std::nullopt : layout::find_format(op.words[0]);
  const auto shown = std::span(op.words).first(std::min(op.words.size(), max_shown_words));
  return fmt::format("{}: {:#x}{}", format ? format->name : "unknown op", fmt::join(shown, " "),
                     shown.size() < op.words.size() ? " ..." : "");
}

}  // namespace

std::string_view to_string(StreamVersion version) { return version == StreamVersion::v0_1 ? "0.1" : "1.0"; }

std::string to_string(const Op& op) {
  return std::visit([](const auto& each) { return describe(each); }, op);
}

}  // namespace xdna_gemm
