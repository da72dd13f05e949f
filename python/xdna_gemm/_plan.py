"""Designs, and how one runs a product. docs/planning.md explains both."""

from dataclasses import dataclass
from typing import NamedTuple, overload

from . import _native
from ._arrays import Array
from ._errors import Error

Shape = tuple[int, int, int]  # M, K and N


@dataclass(frozen=True)
class Design:
    """What an xclbin fixes. By default, the first device that has the format, and all of its columns."""

    device: str | None = None
    tile: Shape = (64, 64, 32)
    columns: int | None = None
    format: str = "bf16"
    b_layout: str = "col"
    c_buffers: int = 2
    rounding: str = "ties_to_even"

    def __post_init__(self) -> None:
        if self.device is None:
            object.__setattr__(self, "device", _native.default_device(self.format))
        if self.columns is None:
            object.__setattr__(self, "columns", _native.device_columns(str(self.device)))
        native_design(self)


def native_design(design: Design | None) -> _native.Design:
    d = design or Design()
    return _native.Design(
        str(d.device), d.tile, d.columns or 0, d.format, d.b_layout, d.c_buffers, d.rounding
    )


class Launch(NamedTuple):
    origin: Shape  # where it starts in the padded problem
    problem: Shape
    runtime_parameters: tuple[int, int]  # K tiles, and C tiles for each core


@dataclass(frozen=True)
class Plan:
    problem: Shape
    padded: Shape
    design: Design
    launches: tuple[Launch, ...]
    padding_waste: float  # the share of the NPU's work that goes on padding
    split_reason: str | None  # the limit that a single launch would break


@overload
def plan(a: Shape, /, *, design: Design | None = None) -> Plan: ...
@overload
def plan(a: Array, b: Array, /, *, design: Design | None = None) -> Plan: ...
def plan(a: Shape | Array, b: Array | None = None, /, *, design: Design | None = None) -> Plan:
    """How the design runs the shape (M, K, N), or the product of two matrices, which it does not read."""
    if isinstance(a, tuple) and len(a) == 3 and b is None:
        problem = a
    elif isinstance(a, tuple) or b is None:
        raise TypeError("plan takes one tuple (M, K, N), or two matrices")
    elif len(a.shape) == len(b.shape) == 2 and a.shape[1] == b.shape[0]:
        problem = (a.shape[0], a.shape[1], b.shape[1])
    else:
        raise Error(f"cannot multiply A {tuple(a.shape)} by B {tuple(b.shape)}: they must be MxK and KxN")
    padded, waste, reason, launches = _native.plan(problem, native_design(design))
    return Plan(problem, padded, design or Design(), tuple(map(Launch._make, launches)), waste, reason)
