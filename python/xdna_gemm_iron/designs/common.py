"""What the dataflows share: the routes of A and C, the cores' parameters, and the program around them."""

import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from aie.dialects.aie import AIETileType
from aie.helpers.taplib import TensorAccessPattern
from aie.iron import Buffer, ObjectFifo, Program, Worker, WorkerRuntimeBarrier
from aie.iron.device import Tile, from_name
from ml_dtypes import bfloat16

SHIM_ROW, MEMORY_ROW, FIRST_CORE_ROW = 0, 1, 2
CORE_ROWS = 4
DOUBLE_BUFFERED = 2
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


def route_a(spec: Spec, stream: int, band_rows: int) -> Route:
    """Splits a stack of tiles between rows of cores. Each row shares its tile, a band at a time."""
    (m, k, _), (r, s, _) = spec.tile, spec.vmac
    rows = range(spec.rows_per_a_stream)
    column = stream * spec.columns // spec.a_streams
    stack = ObjectFifo(array_of(len(rows) * m * k, bfloat16), name=f"a{stream}", depth=DOUBLE_BUFFERED)
    tiles = stack.cons().split(
        [row * m * k for row in rows],
        tile=Tile(column, MEMORY_ROW),
        obj_types=[array_of(band_rows * k, bfloat16) for _ in rows],
        names=[f"a{stream}_row{row}" for row in rows],
        dims_to_stream=[into_subtiles(m, k, r, s) for _ in rows],
    )
    return Route(stack.prod(tile=Tile(column, SHIM_ROW)), tiles)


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


def walk(rows: int, cols: int, offset: int, loops: Loops) -> Any:
    sizes = [size for size, _ in loops]
    # A loop that runs once never takes its stride, but the compiler would still hold it to the DMA's limit.
    strides = [stride if size > 1 else 0 for size, stride in loops]
    return TensorAccessPattern((rows, cols), offset, sizes, strides)


def await_launch(parameters: Any, barrier: Any) -> tuple[Any, Any]:
    """On a core. Returns the tiles along K, and the tiles of C that the core is to compute."""
    barrier.wait_for_value(BARRIER_OPEN)
    k_tiles, c_tiles = parameters[0], parameters[1]
    # Waiting leaves the lock open, and adding to it shuts it. That must precede the work: once C is out, the
    # next launch may open the lock, and a later release would shut it again.
    barrier.release_with_value(1)
    return k_tiles, c_tiles


class WholeArray(ABC):
    """A dataflow adds the route of B, the cores' program and the runtime sequence."""

    def __init__(self, spec: Spec, band_rows: int) -> None:
        self.spec = spec
        self.a = [route_a(spec, stream, band_rows) for stream in range(spec.a_streams)]
        self.c = [route_c(spec, column) for column in range(spec.columns)]
        self.cores = {
            (row, column): Tile(column, FIRST_CORE_ROW + row, tile_type=AIETileType.CoreTile)
            for row in range(CORE_ROWS)
            for column in range(spec.columns)
        }
        self.parameters: list[Any] = []
        self.barriers: list[Any] = []
        self.workers: list[Any] = []

    @abstractmethod
    def runtime(self) -> Any: ...

    def add_core(self, row: int, column: int, program: Any, b: Any, *more: Any, **options: Any) -> None:
        """The core runs program(a, b, c, parameters, barrier, *more). The options are its Worker's."""
        stream, place = divmod(row, self.spec.rows_per_a_stream)
        a, c = self.a[stream].core_fifos[place].cons(), self.c[column].core_fifos[row].prod()
        self.parameters.append(Buffer(array_of(2, np.int32), name=f"loops{column}_{row}", use_write_rtp=True))
        self.barriers.append(WorkerRuntimeBarrier())
        arguments = [a, b, c, self.parameters[-1], self.barriers[-1], *more]
        self.workers.append(Worker(program, arguments, tile=self.cores[row, column], **options))

    def start_cores(self) -> None:
        row_blocks, k_tiles, col_blocks = self.spec.blocks
        for parameters in self.parameters:
            parameters[0] = k_tiles
            parameters[1] = row_blocks * col_blocks
        for barrier in self.barriers:
            barrier.set(BARRIER_OPEN)

    def mlir(self) -> str:
        spec = self.spec
        # As in mlir-aie's own GEMM, which is tested on hardware, npu2's partition has every column.
        device = from_name(spec.device, n_cols=spec.columns if spec.device == "npu1" else None)
        return str(Program(device, self.runtime(), workers=self.workers).resolve_program())


def main(dataflow: Callable[[Spec], WholeArray]) -> None:
    spec_file, mlir_file = map(Path, sys.argv[1:])
    mlir_file.write_text(dataflow(Spec(**json.loads(spec_file.read_bytes()))).mlir(), encoding="utf-8")
