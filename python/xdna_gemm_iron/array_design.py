"""The whole-array GEMM on mlir-aie's IRON API: one configuration of the array serves every shape.

    python array_design.py SPEC.json OUT.mlir

Only the runtime sequence depends on the launch. It tells each core how often to loop, and then makes the
transfers of the library's own schedule (src/plan/schedule.cpp), so that the library can encode other shapes.
The build runs a copy of this file as a script, so it imports nothing from its package.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from aie.helpers.taplib import TensorAccessPattern
from aie.iron import Buffer, Kernel, ObjectFifo, Program, Runtime, TaskGroup, Worker, WorkerRuntimeBarrier
from aie.iron.controlflow import range_
from aie.iron.device import Tile, from_name
from ml_dtypes import bfloat16

SHIM_ROW, MEMORY_ROW, FIRST_CORE_ROW = 0, 1, 2
CORE_ROWS = 4
STACK_BYTES = 3328
DOUBLE_BUFFERED = 2
ROW_BLOCKS_PER_GROUP = 2  # with two groups in flight, a channel then queues four tasks at most
BARRIER_OPEN = 1

Loops = list[tuple[int, int]]  # (size, stride) in elements, outermost first


@dataclass(frozen=True)
class Spec:
    """Shapes are [M, K, N]."""

    device: str
    columns: int
    tile: list[int]
    vmac: list[int]  # the sub-tiles that the kernel multiplies
    b_layout: str
    c_buffers: int
    kernel_object: str
    launch: list[int]

    @property
    def a_streams(self) -> int:
        return min(self.columns, CORE_ROWS)

    @property
    def rows_per_a_stream(self) -> int:
        return CORE_ROWS // self.a_streams

    @property
    def blocks(self) -> tuple[int, int, int]:
        """How many times the whole array's tile goes into the launch, along each axis."""
        (rows, depth, cols), (m, k, n) = self.launch, self.tile
        return rows // (CORE_ROWS * m), depth // k, cols // (self.columns * n)


def array_of(count: int, element: type) -> Any:
    return np.ndarray[(count,), np.dtype[element]]  # type: ignore[misc, valid-type]


def into_subtiles(rows: int, cols: int, r: int, c: int) -> Loops:
    return [(rows // r, r * cols), (cols // c, c), (r, cols), (c, 1)]


def out_of_subtiles(rows: int, cols: int, r: int, c: int) -> Loops:
    return [(rows // r, r * cols), (r, c), (cols // c, r * c), (c, 1)]


@dataclass(frozen=True)
class Route:
    """One stream between the host and the cores, by way of a column's shim and memory tile."""

    host_end: Any
    core_fifos: list[Any]


def route_a(spec: Spec, stream: int) -> Route:
    """Splits a stack of tiles between rows of cores. Each row shares its tile."""
    (m, k, _), (r, s, _) = spec.tile, spec.vmac
    rows = range(spec.rows_per_a_stream)
    column = stream * spec.columns // spec.a_streams
    stack = ObjectFifo(array_of(len(rows) * m * k, bfloat16), name=f"a{stream}", depth=DOUBLE_BUFFERED)
    tiles = stack.cons().split(
        [row * m * k for row in rows],
        tile=Tile(column, MEMORY_ROW),
        obj_types=[array_of(m * k, bfloat16) for _ in rows],
        names=[f"a{stream}_row{row}" for row in rows],
        dims_to_stream=[into_subtiles(m, k, r, s) for _ in rows],
    )
    return Route(stack.prod(tile=Tile(column, SHIM_ROW)), tiles)


def route_b(spec: Spec, column: int) -> Route:
    """A column's cores share one tile."""
    (_, k, n), (_, s, t) = spec.tile, spec.vmac
    plain = ObjectFifo(array_of(k * n, bfloat16), name=f"b{column}", depth=DOUBLE_BUFFERED)
    tiled = plain.cons().forward(
        tile=Tile(column, MEMORY_ROW),
        name=f"b{column}_cores",
        dims_to_stream=into_subtiles(n, k, t, s) if spec.b_layout == "col" else into_subtiles(k, n, s, t),
    )
    return Route(plain.prod(tile=Tile(column, SHIM_ROW)), [tiled])


def route_c(spec: Spec, column: int) -> Route:
    """Stacks a column's tiles."""
    (m, _, n), (r, _, t) = spec.tile, spec.vmac
    rows = range(CORE_ROWS)
    stack = ObjectFifo(
        array_of(CORE_ROWS * m * n, np.float32),
        name=f"c{column}",
        depth=DOUBLE_BUFFERED,
        dims_to_stream=out_of_subtiles(m, n, r, t),
    )
    tiles = stack.prod().join(
        [row * m * n for row in rows],
        tile=Tile(column, MEMORY_ROW),
        obj_types=[array_of(m * n, np.float32) for _ in rows],
        names=[f"c{column}_row{row}" for row in rows],
        depths=[spec.c_buffers for _ in rows],
    )
    return Route(stack.cons(tile=Tile(column, SHIM_ROW)), tiles)


def run_core(a: Any, b: Any, c: Any, parameters: Any, barrier: Any, zero: Any, multiply_add: Any) -> None:
    """One launch on one core. The worker repeats it for ever."""
    barrier.wait_for_value(BARRIER_OPEN)
    k_tiles, c_tiles = parameters[0], parameters[1]
    # Waiting leaves the lock open, and adding to it shuts it. That must precede the work: once C is out, the
    # next launch may open the lock, and a later release would shut it again.
    barrier.release_with_value(1)
    for _ in range_(c_tiles):
        sums = c.acquire(1)
        zero(sums)
        for _ in range_(k_tiles):
            multiply_add(a.acquire(1), b.acquire(1), sums)
            a.release(1)
            b.release(1)
        c.release(1)


def walk(rows: int, cols: int, offset: int, loops: Loops) -> Any:
    sizes = [size for size, _ in loops]
    # A loop that runs once never takes its stride, but the compiler would still hold it to the DMA's limit.
    strides = [stride if size > 1 else 0 for size, stride in loops]
    return TensorAccessPattern((rows, cols), offset, sizes, strides)


def walk_a(spec: Spec, stream: int, row_block: int) -> Any:
    """The same rows again for each block of columns."""
    (rows, depth, _), (m, k, _), (_, k_tiles, col_blocks) = spec.launch, spec.tile, spec.blocks
    height = spec.rows_per_a_stream * m
    first_row = row_block * CORE_ROWS * m + stream * height
    return walk(rows, depth, first_row * depth, [(col_blocks, 0), (k_tiles, k), (height, depth), (k, 1)])


def walk_b(spec: Spec, column: int) -> Any:
    (_, depth, cols), (_, k, n), (_, k_tiles, col_blocks) = spec.launch, spec.tile, spec.blocks
    width = spec.columns * n
    if spec.b_layout == "row":
        return walk(depth, cols, column * n, [(col_blocks, width), (k_tiles, k * cols), (k, cols), (n, 1)])
    loops = [(col_blocks, width * depth), (k_tiles, k), (n, depth), (k, 1)]
    return walk(cols, depth, column * n * depth, loops)


def walk_c(spec: Spec, column: int, row_blocks: range) -> Any:
    (rows, _, cols), (m, _, n), (_, _, col_blocks) = spec.launch, spec.tile, spec.blocks
    height = CORE_ROWS * m
    loops = [(len(row_blocks), height * cols), (col_blocks, spec.columns * n), (height, cols), (n, 1)]
    return walk(rows, cols, row_blocks.start * height * cols + column * n, loops)


class WholeArray:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.a = [route_a(spec, stream) for stream in range(spec.a_streams)]
        self.b = [route_b(spec, column) for column in range(spec.columns)]
        self.c = [route_c(spec, column) for column in range(spec.columns)]
        m, k, n = spec.tile
        a_tile, b_tile, c_tile = (
            array_of(m * k, bfloat16),
            array_of(k * n, bfloat16),
            array_of(m * n, np.float32),
        )
        self.kernels = [
            Kernel("zero_f32", spec.kernel_object, [c_tile]),
            Kernel("matmul_bf16_f32", spec.kernel_object, [a_tile, b_tile, c_tile]),
        ]
        self.parameters: list[Any] = []
        self.barriers: list[Any] = []
        self.workers = [
            self.add_core(row, column) for row in range(CORE_ROWS) for column in range(spec.columns)
        ]

    def add_core(self, row: int, column: int) -> Any:
        stream, place = divmod(row, self.spec.rows_per_a_stream)
        fifos = [
            self.a[stream].core_fifos[place].cons(),
            self.b[column].core_fifos[0].cons(),
            self.c[column].core_fifos[row].prod(),
        ]
        self.parameters.append(Buffer(array_of(2, np.int32), name=f"loops{column}_{row}", use_write_rtp=True))
        self.barriers.append(WorkerRuntimeBarrier())
        return Worker(
            run_core,
            [*fifos, self.parameters[-1], self.barriers[-1], *self.kernels],
            tile=Tile(column, FIRST_CORE_ROW + row),
            stack_size=STACK_BYTES,
        )

    def start_cores(self) -> None:
        row_blocks, k_tiles, col_blocks = self.spec.blocks
        for parameters in self.parameters:
            parameters[0] = k_tiles
            parameters[1] = row_blocks * col_blocks
        for barrier in self.barriers:
            barrier.set(BARRIER_OPEN)

    def start_group(self, a: Any, b: Any, c: Any, row_blocks: range) -> Any:
        spec, group = self.spec, TaskGroup()
        for column in range(spec.columns):
            self.c[column].host_end.drain(c, tap=walk_c(spec, column, row_blocks), wait=True, group=group)
            for row_block in row_blocks:
                if column < spec.a_streams:
                    self.a[column].host_end.fill(a, tap=walk_a(spec, column, row_block), group=group)
                self.b[column].host_end.fill(b, tap=walk_b(spec, column), group=group)
        return group

    def run_launch(self, a: Any, b: Any, c: Any, _host_ends: list[Any]) -> None:
        """Each group is queued before the last is awaited, so the array never runs dry."""
        self.start_cores()
        row_blocks = range(self.spec.blocks[0])
        running = self.start_group(a, b, c, row_blocks[:ROW_BLOCKS_PER_GROUP])
        for first in row_blocks[ROW_BLOCKS_PER_GROUP::ROW_BLOCKS_PER_GROUP]:
            queued = self.start_group(a, b, c, row_blocks[first : first + ROW_BLOCKS_PER_GROUP])
            running.finish()
            running = queued
        running.finish()

    def mlir(self) -> str:
        spec = self.spec
        rows, depth, cols = spec.launch
        matrices = [
            array_of(rows * depth, bfloat16),
            array_of(depth * cols, bfloat16),
            array_of(rows * cols, np.float32),
        ]
        host_ends = [route.host_end for route in (*self.a, *self.b, *self.c)]
        runtime = Runtime(self.run_launch, [*matrices, host_ends])
        # As in mlir-aie's own GEMM, which is tested on hardware, npu2's partition has every column.
        device = from_name(spec.device, n_cols=spec.columns if spec.device == "npu1" else None)
        return str(Program(device, runtime, workers=self.workers).resolve_program())


if __name__ == "__main__":
    spec_file, mlir_file = map(Path, sys.argv[1:])
    mlir_file.write_text(WholeArray(Spec(**json.loads(spec_file.read_bytes()))).mlir(), encoding="utf-8")
