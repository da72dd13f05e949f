"""Test vectors for anyone's NPU GEMM, and the verdict on its result. docs/checking.md explains both."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import Array, readable
from ._plan import Design, Shape, _as_text

# A Design must fit its device with f32 output. A mapping of the same fields need not.
AnyDesign = Design | Mapping[str, Any] | None
Matrix = NDArray[np.float32]


def _reference_design(design: AnyDesign) -> _native.Design:
    given = _as_text(vars(design) if isinstance(design, Design) else dict(design or {}))
    name = given.pop("name", None)
    return _native.reference_design(given, name)


@dataclass(frozen=True, repr=False)
class Verdict:
    """True if the result is right, so `assert verdict, verdict` shows what is wrong."""

    passed: bool
    cause: str | None
    summary: str
    model_bits: bool | None  # or else it was summed in another order
    rounded_to_bf16: bool | None
    band_in_steps: float
    tiles: list[tuple[int, int]]  # the row and column at which each wrong tile starts
    explanations: list[dict[str, Any]]  # as in `xdna-gemm check --json`

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"<Verdict {self.summary}>"


def check(a: Array, b: Array, c: Array, *, design: AnyDesign = None) -> Verdict:
    """Whether C is A B in the design's arithmetic and, if not, where it is wrong and why."""
    matrices = readable("a", a), readable("b", b), readable("c", c)
    report = json.loads(_native.check_product(*matrices, _reference_design(design)))
    report["tiles"] = [tuple(start) for start in report["tiles"]]
    return Verdict(**{field.name: report[field.name] for field in fields(Verdict)})


class DeviceBuffers:
    """How a design holds a problem (M, K, N) as one launch. An operand is "A", "B" or "C"."""

    def __init__(self, problem: Shape, *, design: AnyDesign = None, c_type: str = "f32") -> None:
        native = _reference_design(design)
        self._native = _native.DeviceBuffers(problem, native, c_type)
        self.problem = problem
        self.padded = self._native.padded()
        self.design = native.fields()
        self.c_type = c_type

    def pack(self, operand: str, matrix: Array) -> bytes:
        return self._native.pack(operand, readable(operand, matrix))

    def unpack(self, operand: str, data: bytes | bytearray | memoryview) -> Matrix:
        """The values that a whole buffer holds, without its padding."""
        matrix: Matrix = self._native.unpack(operand, np.frombuffer(data, np.uint8))
        return matrix


@dataclass(frozen=True, eq=False)
class Golden:
    a: Matrix
    b: Matrix
    c: Matrix  # the model's bits, rounded once if C's type is bf16
    buffers: DeviceBuffers

    def bytes_of(self, operand: str) -> bytes:
        return self.buffers.pack(operand, {"A": self.a, "B": self.b}.get(operand, self.c))

    def check(self, result: Array | bytes | bytearray | memoryview) -> Verdict:
        """The verdict on an M x N matrix, or on C's whole buffer, as bytes or a flat NumPy array."""
        if isinstance(result, np.ndarray) and result.ndim == 1:  # as a runtime hands a buffer back
            result = result.tobytes()
        c = self.buffers.unpack("C", result) if isinstance(result, bytes | bytearray | memoryview) else result
        return check(self.a, self.b, c, design=self.buffers.design)


def golden(
    a: Shape | Array,
    b: Array | None = None,
    /,
    *,
    design: AnyDesign = None,
    c_type: str = "f32",
    values: str | None = None,
    seed: int | None = None,
) -> Golden:
    """Test vectors for two matrices, or for a shape (M, K, N) with `values` "random" or "integers"."""
    inputs: tuple[object, object]
    if isinstance(a, tuple) and b is None:
        problem, inputs = a, (values or "random", 1 if seed is None else seed)
    elif isinstance(a, tuple) or b is None or values is not None or seed is not None:
        raise TypeError("golden takes one tuple (M, K, N), with any values and seed, or two matrices")
    else:
        inputs = readable("a", a), readable("b", b)
        problem = a.shape[0], a.shape[1], b.shape[1]
    buffers = DeviceBuffers(problem, design=design, c_type=c_type)
    return Golden(*_native.Golden(buffers._native, *inputs).matrices(), buffers)


def quantise_bfp16(operand: str, matrix: Array, *, rounding: str = "ties_to_even") -> Matrix:
    """What bfp16 makes of "A", with blocks along its rows, or of "B", with blocks down its columns."""
    values: Matrix = _native.quantise_bfp16(operand, readable(operand, matrix), rounding)
    return values
