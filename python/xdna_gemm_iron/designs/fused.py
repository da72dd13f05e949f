"""The fused dataflow (src/dataflow/fused/): A comes in bands, and B in bfp16 blocks through a ring of slots.

An object FIFO would fix in the xclbin how much of B a memory tile holds, and how often it sends that. So B's
route is made by hand, and each launch's stream programs the memory tile's part of it.
"""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from aie.dialects.aie import AIETileType, DMAChannelDir, EndOp, bds, dma_bd, next_bd
from aie.dialects.aiex import (
    dma_configure_task,
    dma_start_task,
    npu_push_queue,
    set_lock_value,
    shim_dma_single_bd_task,
)
from aie.helpers.dialects.scf import else_, if_
from aie.iron import Acquire, Bd, Buffer, DmaChannel, Flow, Kernel, Lock, Release, Runtime, TileDma
from aie.iron.controlflow import range_
from aie.iron.device import Tile
from ml_dtypes import bfloat16

from .common import (
    DOUBLE_BUFFERED,
    MEMORY_ROW,
    SHIM_ROW,
    Loops,
    Spec,
    WholeArray,
    array_of,
    await_launch,
    main,
    walk,
)

STACK_BYTES = 4096
BANDS, BAND_ROWS = 2, 32
B_TILE_WORDS = 128 * 64 // 8 * 9 // 4  # a block holds 8 values in 9 bytes
POOL_TILES = 39
SLOTS = 8
MAX_LOCK_VALUE = 63
MAX_TURNS_PER_PUSH = 256
C_PITCH_PADDING = 64
C_ROWS_PER_STEP = 8

# The compiler gives its FIFOs the lowest channels, descriptors and locks. It does not look in the stream
# first, so B's are pinned above them. Even channels reach descriptors 0 to 23, odd ones the rest.
SHIM_CHANNEL = CORE_CHANNEL = 1
FILL_CHANNEL, FIRST_FILL_DESCRIPTOR = 5, 40
DRAIN_CHANNEL, FIRST_DRAIN_DESCRIPTOR = 4, 16
FIRST_FREE_LOCK, FIRST_FULL_LOCK = 48, 56  # a memory tile's, one for each slot
CORE_FREE_LOCK, CORE_FULL_LOCK = 14, 15
# With B in a core's first and last banks, A and C get one each, and the kernel's loads never share a bank.
CORE_ADDRESSES = (STACK_BYTES, 0xC000)


@dataclass(frozen=True)
class SlotTasks:
    """As in schedule.hpp."""

    ring_words: int
    uses: int
    fills: int
    drains: int

    def first_word(self, slot: int) -> int:
        return self.ring_words * slot // SLOTS


def slot_tasks(spec: Spec) -> SlotTasks:
    row_blocks, k_tiles, col_blocks = spec.blocks
    turns = 1  # of the ring, for one panel
    while k_tiles > turns * POOL_TILES:
        turns *= 2
    ring_words, drains = k_tiles * B_TILE_WORDS // turns, row_blocks * col_blocks * turns
    if turns == 1 and row_blocks <= MAX_LOCK_VALUE:
        return SlotTasks(ring_words, uses=row_blocks, fills=col_blocks, drains=drains)
    return SlotTasks(ring_words, uses=1, fills=drains, drains=drains)


class Pool:
    """A memory tile's room for B."""

    def __init__(self, column: int) -> None:
        # The compiler's other scheme keeps each buffer within one bank, and the pool spans six.
        self.tile = Tile(
            column, MEMORY_ROW, tile_type=AIETileType.MemTile, allocation_scheme="basic-sequential"
        )
        words = array_of(POOL_TILES * B_TILE_WORDS, np.int32)
        self.buffer = Buffer(words, name=f"pool{column}", tile=self.tile, address=0)
        self.free = [Lock(self.tile, FIRST_FREE_LOCK + i, name=f"pool{column}_free{i}") for i in range(SLOTS)]
        self.full = [Lock(self.tile, FIRST_FULL_LOCK + i, name=f"pool{column}_full{i}") for i in range(SLOTS)]

    def start(self, tasks: SlotTasks) -> None:
        """A launch leaves each full lock at 0, and each free lock at its own number of uses."""
        for lock in self.free:
            set_lock_value(lock.op, tasks.uses)
        fill, drain = (DMAChannelDir.S2MM, FILL_CHANNEL), (DMAChannelDir.MM2S, DRAIN_CHANNEL)
        self.chain(fill, FIRST_FILL_DESCRIPTOR, tasks, takes=self.free, gives=self.full, count=tasks.uses)
        self.chain(drain, FIRST_DRAIN_DESCRIPTOR, tasks, takes=self.full, gives=self.free, count=1)
        self.push(fill, FIRST_FILL_DESCRIPTOR, tasks.fills)
        self.push(drain, FIRST_DRAIN_DESCRIPTOR, tasks.drains)

    def chain(
        self, channel: Any, first_id: int, tasks: SlotTasks, *, takes: list[Any], gives: list[Any], count: int
    ) -> None:
        """Writes a descriptor for each slot. Together they are one turn of the ring."""
        with bds(dma_configure_task(self.tile.op, *channel)) as blocks:
            for slot in range(SLOTS):
                start, end = tasks.first_word(slot), tasks.first_word(slot + 1)
                with blocks[slot]:
                    takes[slot].acquire(count)
                    dma_bd(self.buffer.op, offset=start, transfer_len=end - start, bd_id=first_id + slot)
                    gives[slot].release(count)
                    if slot + 1 < SLOTS:
                        next_bd(blocks[slot + 1])
                    else:
                        EndOp()

    def push(self, channel: Any, first_id: int, turns: int) -> None:
        for done in range(0, turns, MAX_TURNS_PER_PUSH):
            repeats = min(turns - done, MAX_TURNS_PER_PUSH) - 1
            npu_push_queue(self.tile.col, self.tile.row, *channel, False, repeats, first_id)


class CoreRing:
    """A core's two tiles of B. Its DMA fills them in turn for ever, whatever the launch."""

    def __init__(self, tile: Any, name: str) -> None:
        words = array_of(B_TILE_WORDS, np.int32)
        self.buffers = [Buffer(words, name=f"{name}_at{at}", tile=tile, address=at) for at in CORE_ADDRESSES]
        self.turn = Buffer(array_of(1, np.int32), name=f"{name}_turn")  # the one that the core reads next
        self.free = Lock(tile, CORE_FREE_LOCK, init=DOUBLE_BUFFERED, name=f"{name}_free")
        self.full = Lock(tile, CORE_FULL_LOCK, name=f"{name}_full")
        fills = [
            Bd(buffer, acquires=[Acquire(self.free)], releases=[Release(self.full)], next=1 - i)
            for i, buffer in enumerate(self.buffers)
        ]
        self.dma = TileDma(tile, [DmaChannel(DMAChannelDir.S2MM, CORE_CHANNEL, fills)])


def run_core(
    a: Any, b: CoreRing, c: Any, parameters: Any, barrier: Any, zero: Any, multiply_add: Any, *_buffers: Any
) -> None:
    """Every launch on one core. One with an odd number of tiles leaves the next to start on the second."""
    b.turn[0] = 0
    for _ in range_(sys.maxsize):
        k_tiles, c_tiles = await_launch(parameters, barrier)
        for _ in range_(c_tiles):
            sums = c.acquire(1)
            zero(sums)
            for _ in range_(k_tiles):
                multiply_tiles(a, b, sums, multiply_add)
            c.release(1)


def multiply_tiles(a: Any, b: CoreRing, sums: Any, multiply_add: Any) -> None:
    b.full.acquire()
    turn = b.turn[0]
    for band in range(BANDS):
        rows = a.acquire(1)
        with if_(turn == 0) as branch:
            multiply_add(rows, b.buffers[0], sums, band)
        with else_(branch):
            multiply_add(rows, b.buffers[1], sums, band)
        a.release(1)
    b.turn[0] = 1 - turn
    b.free.release()


def unbroken(length: int) -> Loops:
    """A transfer's three inner loops, for one run."""
    return [(1, 0), (1, 0), (length, 1)]


class FusedArray(WholeArray):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec, BAND_ROWS)
        m, k, n = spec.tile
        self.pools = [Pool(column) for column in range(spec.columns)]
        self.rings = {(y, x): CoreRing(tile, f"b{x}_{y}") for (y, x), tile in self.cores.items()}
        a_band, b_tile = array_of(BAND_ROWS * k, bfloat16), array_of(B_TILE_WORDS, np.int32)
        c_tile = array_of(m * n, np.float32)
        zero = Kernel("mm_fused_acc_init", spec.kernel_object, [c_tile])
        multiply_add = Kernel("mm_fused_k_step", spec.kernel_object, [a_band, b_tile, c_tile, np.int32])
        for (row, column), ring in self.rings.items():
            # IRON declares a buffer only if a worker or a static descriptor names it.
            more = [zero, multiply_add, ring.turn, self.pools[column].buffer]
            self.add_core(row, column, run_core, ring, *more, stack_size=STACK_BYTES, while_true=False)

    def start_a(self, a: Any) -> None:
        """A stream's rows are one run, read again for each block of columns."""
        (rows, depth, _), col_blocks = self.spec.launch, self.spec.blocks[2]
        run = rows // len(self.a) * depth
        for stream, route in enumerate(self.a):
            route.host_end.fill(a, tap=walk(rows, depth, stream * run, [(col_blocks, 0), *unbroken(run)]))

    def start_b(self, b: Any, tasks: SlotTasks) -> None:
        """Reads each panel once if it stays in the pool, and otherwise once for each block of rows."""
        (row_blocks, k_tiles, col_blocks), columns = self.spec.blocks, self.spec.columns
        panel, panels = k_tiles * B_TILE_WORDS, col_blocks * columns
        is_resident = tasks.fills == col_blocks
        repeats = (col_blocks, columns * panel) if is_resident else (row_blocks, 0)
        for index in range(columns if is_resident else panels):
            tap = walk(panels, panel, index * panel, [repeats, *unbroken(panel)])
            dma_start_task(shim_dma_single_bd_task(f"b{index % columns}", b.op, tap=tap))

    def start_c(self, c: Any) -> None:
        (rows, _, cols), n, col_blocks = self.spec.launch, self.spec.tile[2], self.spec.blocks[2]
        pitch, step = cols + C_PITCH_PADDING, C_ROWS_PER_STEP
        loops = [(col_blocks, len(self.c) * n), (rows // step, step * pitch), (step, pitch), (n, 1)]
        for column, route in enumerate(self.c):
            route.host_end.drain(c, tap=walk(rows, pitch, column * n, loops), wait=True)

    def run_launch(self, a: Any, b: Any, c: Any, _host_ends: list[Any]) -> None:
        """The inputs go first, so that the setting up hides behind their first bytes. IRON then awaits C."""
        tasks = slot_tasks(self.spec)
        self.start_a(a)
        self.start_b(b, tasks)
        for pool in self.pools:
            pool.start(tasks)
        self.start_cores()
        self.start_c(c)

    def runtime(self) -> Any:
        (rows, depth, cols), (_, k, n) = self.spec.launch, self.spec.tile
        buffers = [
            array_of(rows * depth, bfloat16),
            array_of(depth // k * (cols // n) * B_TILE_WORDS, np.int32),
            array_of(rows * (cols + C_PITCH_PADDING), np.float32),
        ]
        runtime = Runtime(self.run_launch, [*buffers, [route.host_end for route in (*self.a, *self.c)]])
        for column, pool in enumerate(self.pools):
            shim = Tile(column, SHIM_ROW, tile_type=AIETileType.ShimNOCTile)
            runtime.add_flow(
                Flow(
                    shim,
                    pool.tile,
                    src_channel=SHIM_CHANNEL,
                    dst_channel=FILL_CHANNEL,
                    shim_symbol=f"b{column}",
                )
            )
            for lock in (*pool.free, *pool.full):
                runtime.add_lock(lock)
        for (_, column), ring in self.rings.items():
            memory = self.pools[column].tile
            runtime.add_flow(Flow(memory, ring.dma.tile, src_channel=DRAIN_CHANNEL, dst_channel=CORE_CHANNEL))
            runtime.add_lock(ring.free)
            runtime.add_lock(ring.full)
            runtime.add_tile_dma(ring.dma)
        return runtime


if __name__ == "__main__":
    main(FusedArray)
