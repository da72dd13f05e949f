"""The plain dataflow (src/dataflow/plain/): every operand is a matrix, and goes through object FIFOs."""

from typing import Any

import numpy as np
from aie.iron import Kernel, ObjectFifo, Runtime, TaskGroup
from aie.iron.controlflow import range_
from aie.iron.device import Tile
from ml_dtypes import bfloat16

from .common import (
    CORE_ROWS,
    DOUBLE_BUFFERED,
    MEMORY_ROW,
    SHIM_ROW,
    Route,
    Spec,
    WholeArray,
    array_of,
    await_launch,
    into_subtiles,
    main,
    walk,
)

STACK_BYTES = 3328
ROW_BLOCKS_PER_GROUP = 2  # with two groups in flight, a channel then queues four tasks at most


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


def run_core(a: Any, b: Any, c: Any, parameters: Any, barrier: Any, zero: Any, multiply_add: Any) -> None:
    """One launch on one core. The worker repeats it for ever."""
    k_tiles, c_tiles = await_launch(parameters, barrier)
    for _ in range_(c_tiles):
        sums = c.acquire(1)
        zero(sums)
        for _ in range_(k_tiles):
            multiply_add(a.acquire(1), b.acquire(1), sums)
            a.release(1)
            b.release(1)
        c.release(1)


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


class PlainArray(WholeArray):
    def __init__(self, spec: Spec) -> None:
        m, k, n = spec.tile
        super().__init__(spec, band_rows=m)
        self.b = [route_b(spec, column) for column in range(spec.columns)]
        a_tile, b_tile = array_of(m * k, bfloat16), array_of(k * n, bfloat16)
        c_tile = array_of(m * n, np.float32)
        zero = Kernel("zero_f32", spec.kernel_object, [c_tile])
        multiply_add = Kernel("matmul_bf16_f32", spec.kernel_object, [a_tile, b_tile, c_tile])
        for row, column in self.cores:
            b = self.b[column].core_fifos[0].cons()
            self.add_core(row, column, run_core, b, zero, multiply_add, stack_size=STACK_BYTES)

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

    def runtime(self) -> Any:
        rows, depth, cols = self.spec.launch
        matrices = [
            array_of(rows * depth, bfloat16),
            array_of(depth * cols, bfloat16),
            array_of(rows * cols, np.float32),
        ]
        host_ends = [route.host_end for route in (*self.a, *self.b, *self.c)]
        return Runtime(self.run_launch, [*matrices, host_ends])


if __name__ == "__main__":
    main(PlainArray)
