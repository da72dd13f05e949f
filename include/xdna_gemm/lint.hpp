// What any instruction stream asks of the shims and memory tiles, and what in it would hang or misfire. It
// needs no design, so it cannot know which input feeds which output: docs/instruction-streams.md says what it
// assumes instead.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "xdna_gemm/export.h"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm {

// One queued descriptor. A task that starts a chain gives one of these for each link.
struct ShimTransfer {
  std::size_t op = 0;  // the write to the queue
  ShimChannel channel;
  Task task;
  Descriptor descriptor;
  std::optional<PatchOp> buffer;
  std::optional<Pattern> pattern;      // as word_pattern() gives it
  std::optional<int> token_id;         // if the stream had set one on the channel
  std::optional<std::size_t> wait_op;  // the wait that takes its token
};

// Likewise, in a memory tile.
struct MemoryTransfer {
  std::size_t op = 0;
  MemoryChannel channel;
  Task task;
  MemoryDescriptor descriptor;
};

enum class LintRule {
  unknown_device,
  outside_array,
  bad_descriptor,
  bad_buffer,
  queue_overflow,
  descriptor_in_use,
  endless_wait,
  unawaited_output,
  lock_overflow,
  stalled_task,
  slot_race,
};

struct Finding {
  LintRule rule{};
  std::optional<std::size_t> op;  // none for the header
  std::string message;
};

struct StreamReport {
  const Device* device = nullptr;  // the row of devices() that the header names, if there is one
  std::vector<ShimTransfer> transfers;
  std::vector<std::size_t> wait_ops;            // those on the shims
  std::vector<std::size_t> other_ops;           // those that do more than set up or await transfers
  std::map<std::uint32_t, Index> buffer_bytes;  // how far the patterns reach into each argument
  std::vector<Finding> findings;                // in the order of their ops
  std::vector<MemoryTransfer> memory_transfers;
};

// Any decoded stream is safe to pass. Throws only past max_stream_ops transfers or findings.
XDNA_GEMM_API StreamReport lint_stream(const InstructionStream& stream);

XDNA_GEMM_API std::string_view to_string(LintRule rule);
XDNA_GEMM_API std::string to_string(const Finding& finding);  // such as "op 7: ... [queue_overflow]"

}  // namespace xdna_gemm
