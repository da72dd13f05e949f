// A launch's schedule, under a placement, as ops.
#include <algorithm>
#include <utility>

#include "src/plan/descriptor_ids.hpp"
#include "src/stream/cores.hpp"
#include "support/fail.hpp"
#include "xdna_gemm/limits.hpp"
#include "xdna_gemm/placement.hpp"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm {
namespace {

int take_descriptor(DescriptorIds& ids, const Transfer& transfer, const ShimChannel& channel,
                    const ShimLimits& shim) {
  const int id = ids.take(transfer.operand, transfer.stream, channel.column);
  if (ids.unfinished(transfer.operand, transfer.stream) > shim.max_unfinished_tasks()) {
    fail(ErrorCode::illegal_design, "{} would hold more than {} tasks, which can hang the run",
         to_string(channel), shim.max_unfinished_tasks());
  }
  if (id >= shim.descriptors) {
    fail(ErrorCode::illegal_design,
         "shim {} would need more than its {} descriptors: place fewer streams on it", channel.column,
         shim.descriptors);
  }
  return id;
}

void start_cores(std::vector<Op>& ops, Shape launch, const Design& design, const Placement& placement) {
  for (std::size_t core = 0; core < placement.cores.size(); ++core) {
    std::uint32_t address =
        join_address(core_tile(core, design, placement)) + placement.cores[core].parameter_address;
    for (const std::uint32_t value : parameter_values(launch, design)) {
      ops.emplace_back(WriteOp{address, value});
      address += word_bytes;
    }
  }
  for (std::size_t core = 0; core < placement.cores.size(); ++core) {
    const TileAddress tile = core_tile(core, design, placement);
    ops.emplace_back(
        WriteOp{core_lock_address(tile.column, tile.row, placement.cores[core].lock), barrier_open});
  }
}

// The pattern counts units of `bytes`.
void start_transfer(std::vector<Op>& ops, const Transfer& transfer, int id, Index bytes, const Design& design,
                    const Placement& placement) {
  const ShimChannel& channel = placement.channel(transfer.operand, transfer.stream);
  const DescriptorWords words = encode_descriptor(make_descriptor(transfer.pattern, bytes, design.device));
  ops.emplace_back(BlockWriteOp{descriptor_address(channel.column, id), {words.begin(), words.end()}});
  ops.emplace_back(PatchOp{descriptor_address(channel.column, id, descriptor_address_word),
                           static_cast<std::uint32_t>(transfer.operand), transfer.pattern.offset * bytes});
  const bool token = transfer.operand == Operand::c;
  if (token) {
    ops.emplace_back(
        MaskedWriteOp{control_address(channel), encode_token_id(placement.token_id), token_id_mask});
  }
  ops.emplace_back(WriteOp{queue_address(channel), encode_task({id, transfer.pattern.sizes[0], token})});
}

// One turn of the ring: each descriptor takes `count` from the channel's own lock, and gives it to the
// other's.
void write_ring(std::vector<Op>& ops, const SlotTasks& tasks, const SlotPlacement& place,
                const SlotChannel& own, const SlotChannel& other, int count) {
  for (int slot = 0; slot < SlotTasks::slots; ++slot) {
    const Index first = tasks.first_word(slot);
    DescriptorWords words = encode_memory_descriptor(
        {.address_words = place.pool_address / word_bytes + first,
         .length = tasks.first_word(slot + 1) - first,
         .acquire = LockUse{own.locks.at(slot), count},
         .release = LockUse{other.locks.at(slot), count},
         .next = slot + 1 < SlotTasks::slots ? std::optional(own.descriptors.at(slot + 1)) : std::nullopt});
    // The compiler writes the slot's offset in bytes, and then its address over that.
    const std::uint32_t address = words[descriptor_address_word] & memory_address_mask;
    words[descriptor_address_word] += static_cast<std::uint32_t>(first * word_bytes) - address;
    const int id = own.descriptors.at(slot);
    ops.emplace_back(BlockWriteOp{memory_descriptor_address(place.column, id), {words.begin(), words.end()}});
    ops.emplace_back(MaskedWriteOp{memory_descriptor_address(place.column, id, descriptor_address_word),
                                   address, memory_address_mask});
  }
}

// The last launch left the drain's locks at 0, and the fill's at its own number of uses.
void start_slots(std::vector<Op>& ops, const SlotTasks& tasks, const SlotPlacement& place,
                 const MemoryTileLimits& limits) {
  for (const int lock : place.fill.locks)
    ops.emplace_back(
        WriteOp{memory_lock_address(place.column, lock), static_cast<std::uint32_t>(tasks.uses)});
  write_ring(ops, tasks, place, place.fill, place.drain, static_cast<int>(tasks.uses));
  write_ring(ops, tasks, place, place.drain, place.fill, 1);
  const auto push = [&](bool fills, const SlotChannel& channel, Index turns) {
    for (; turns > 0; turns -= limits.max_task_runs) {
      ops.emplace_back(
          WriteOp{memory_queue_address({place.column, fills, channel.index}),
                  encode_memory_task({channel.descriptors.front(), std::min(turns, limits.max_task_runs)})});
    }
  };
  push(true, place.fill, tasks.fills);
  push(false, place.drain, tasks.drains);
}

}  // namespace

std::vector<std::uint32_t> encode_stream(Shape launch, const Design& design, const Placement& placement) {
  if (const auto violation = launch_violation(launch, design)) {
    fail(ErrorCode::illegal_design, "{} cannot be one launch: {}; take launches from a plan",
         to_string(launch), to_string(*violation));
  }
  check_placement(placement, design);
  if (!placement.serves(launch)) {
    fail(ErrorCode::unsupported,
         "this xclbin's cores are compiled for {} and cannot run {}: build that shape, or a design with "
         "runtime parameters",
         to_string(*placement.only_launch), to_string(launch));
  }
  const Device& device = design.device;
  InstructionStream stream{{.generation = device.stream.generation,
                            .rows = device.rows(),
                            .columns = placement.partition_columns,
                            .memory_tile_rows = device.memory_tile_rows}};
  const LaunchLoad load = load_of(launch, design);
  DescriptorIds ids(design);
  bool cores_started = false;
  for (const ScheduleEvent& event : make_schedule(launch, design)) {
    if (const auto* transfer = std::get_if<Transfer>(&event)) {
      if (transfer->operand == Operand::c && !std::exchange(cores_started, true))
        start_cores(stream.ops, launch, design, placement);
      const int id = take_descriptor(ids, *transfer, placement.channel(transfer->operand, transfer->stream),
                                     device.shim);
      start_transfer(stream.ops, *transfer, id, load[transfer->operand].layout.unit_bytes(), design,
                     placement);
    } else if (const auto* slots = std::get_if<SlotTasks>(&event)) {
      start_slots(stream.ops, *slots, placement.slots.at(slots->stream), device.memory_tile);
    } else {
      const Wait& wait = std::get<Wait>(event);
      const ShimChannel& channel = placement.channel(Operand::c, wait.stream);
      stream.ops.emplace_back(
          WaitOp{.column = channel.column, .direction = channel.direction, .channel = channel.index});
      ids.await(wait.stream);
    }
  }
  return assemble_stream(stream);
}

}  // namespace xdna_gemm
