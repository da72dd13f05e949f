"""Designs, and how one runs a product. docs/planning.md explains both."""

from dataclasses import InitVar, dataclass
from typing import Any, NamedTuple, overload

import numpy as np

from . import _native
from ._arrays import Array
from ._errors import Error

Shape = tuple[int, int, int]  # M, K and N


@dataclass(frozen=True)
class Design:
    """What an xclbin fixes. The fields that are left out come from the design `name`, "paper" or "fast".

    Without a name, giving just a device or bfp16 starts from fast, and anything else from paper.
    """

    device: str | None = None
    tile: Shape | None = None
    columns: int | None = None
    format: str | None = None
    b_layout: str | None = None
    c_buffers: int | None = None
    rounding: str | None = None
    dataflow: str | None = None
    name: InitVar[str | None] = None

    def __post_init__(self, name: str | None) -> None:
        vars(self).update(_native.Design(name, _as_text(vars(self))).fields())

    def __setstate__(self, stored: dict[str, Any]) -> None:
        """Fills in any field that is newer than the pickle."""
        vars(self).update(vars(Design(**stored)))


def _as_text(fields: dict[str, Any]) -> dict[str, str]:
    return {
        name: "x".join(map(str, value)) if np.ndim(value) == 1 else str(value)
        for name, value in fields.items()
        if value is not None
    }


def native_design(design: Design | None) -> _native.Design:
    return _native.Design(None, {} if design is None else _as_text(vars(design)))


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
