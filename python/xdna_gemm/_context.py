"""Contexts and packed matrices: the Python face of xdna_gemm/context.hpp."""

from __future__ import annotations

import os
import sys
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, TypedDict

from . import _arrays, _native
from ._arrays import Array
from ._errors import Error
from ._plan import Design, native_design

if TYPE_CHECKING:
    from collections.abc import Mapping


class SideCounters(NamedTuple):
    """What the CPU or the NPU has done since its context was made."""

    products: int
    flops: float
    staging_seconds: float
    waiting_seconds: float
    finishing_seconds: float
    computing_seconds: float


class Counters(NamedTuple):
    cpu: SideCounters
    npu: SideCounters


class ContextOptions(TypedDict, total=False):
    """The keywords of Context."""

    backend: str | None
    manifest: str | os.PathLike[str] | None
    family: str
    design: Design | None
    threads: int
    cpu_target: str
    npu_share: float | Literal["auto"] | None
    cache_bytes: float | None


def count_of_bytes(name: str, value: float) -> int:
    if not value >= 0:
        raise Error(f"{name} is {value}, but must be 0 or more")
    return int(min(value, sys.maxsize))


class Context:
    """A backend with its settings. Any number of threads may use one at once.

    backend: "cpu", "exact", "sim", "xrt" or "auto"; by default cpu, or auto if there is a manifest.
    manifest: a file or its folder, whose designs replace `design`. `family` chooses among them.
    threads: 0 is OMP_NUM_THREADS, or else one for each physical core.
    cpu_target: one of cpu_targets(); by default the best.
    npu_share: the share of the columns, 0 to 1 or "auto", for exact, sim or xrt; cpu computes the rest.
    cache_bytes: the most for copies of packed and kept matrices; by default a quarter of the memory.
    """

    def __init__(
        self,
        backend: str | None = None,
        *,
        manifest: str | os.PathLike[str] | None = None,
        family: str = "",
        design: Design | None = None,
        threads: int = 0,
        cpu_target: str = "",
        npu_share: float | Literal["auto"] | None = None,
        cache_bytes: float | None = None,
    ) -> None:
        path = "" if manifest is None else str(Path(manifest))
        share = None if npu_share is None else str(npu_share)
        budget = None if cache_bytes is None else count_of_bytes("cache_bytes", cache_bytes)
        self._native = _native.Context(
            backend, path, family, native_design(design), threads, cpu_target, share, budget
        )
        self._promised: set[weakref.ref[KeptMatrix]] = set()  # kept tensors whose changes are announced

    @property
    def backend(self) -> str:
        """The one that runs, so never "auto"."""
        return self._native.backend()

    @property
    def backend_reason(self) -> str:
        return self._native.backend_reason()

    @property
    def design(self) -> Design:
        return Design(**self._native.design().fields())

    @property
    def threads(self) -> int:
        return self._native.threads()

    @property
    def cpu_target(self) -> str:
        return self._native.cpu_target()

    @property
    def counters(self) -> Counters:
        cpu, npu = self._native.counters()
        return Counters(SideCounters(*cpu), SideCounters(*npu))

    @property
    def share_choices(self) -> dict[tuple[int, int, int], int]:
        """The NPU's columns for each (m, k, n) that npu_share="auto" has settled."""
        return {(m, k, n): columns for (m, k, n), columns in self._native.share_choices()}

    def keep_share_choices(self, choices: Mapping[tuple[int, int, int], int]) -> None:
        """Adopts another context's share_choices, and so its bits."""
        self._native.keep_share_choices(list(choices.items()))

    def pack(self, b: Array) -> PackedMatrix:
        """Converts B once, for many products. They give the same bits as with B itself."""
        return PackedMatrix(self, self._native.pack(_arrays.readable("B", b)))

    def keep(self, matrix: Array, changes: Literal["announced", "unannounced"] = "announced") -> KeptMatrix:
        """Lets the NPU keep what it converts of `matrix`, or of any block or transpose of it.

        changes: "announced" is a promise to call refresh(), and exact and sim raise if that is forgotten.
        With "unannounced", a product that would use a copy first reads every byte of the matrix.
        """
        if changes not in ("announced", "unannounced"):
            raise Error(f"changes is {changes!r}, but must be 'announced' or 'unannounced'")
        memory = _arrays.readable("the kept matrix", matrix)
        kept = KeptMatrix(self._native.keep(memory, announced=changes == "announced"), memory)
        if changes == "announced" and kept._whereabouts:
            self._promised.add(weakref.ref(kept, self._promised.discard))
        return kept

    def refresh(self, changed: Array) -> None:
        """Announces a change to a part of a kept matrix."""
        self._native.refresh(_arrays.readable("the changed matrix", _arrays.memory_of(changed)))

    @property
    def cached_bytes(self) -> int:
        """The size of the converted copies, which `cache_bytes` limits."""
        return self._native.cached_bytes()

    def clear_cache(self) -> None:
        """Frees the converted copies. They are made again when they are needed."""
        self._native.clear_cache()

    def _for_product(self) -> _native.Context:
        """First lets go of each kept tensor that has moved, since an operand may now lie where that did."""
        for reference in self._promised.copy():
            if (kept := reference()) and _arrays.whereabouts(kept._memory) != kept._whereabouts:
                kept._native = None
        return self._native

    def __repr__(self) -> str:
        return f"Context({self.backend!r}, design={self.design}, threads={self.threads})"


class KeptMatrix:
    """From Context.keep, whose effect lasts until this goes or a tensor's storage moves."""

    def __init__(self, native: _native.KeptMatrix, memory: object) -> None:
        self._native: _native.KeptMatrix | None = native
        self._memory = memory  # so that it is not freed
        self._whereabouts = _arrays.whereabouts(memory)


class PackedMatrix:
    """A snapshot of B from Context.pack, for use with that context alone."""

    def __init__(self, context: Context, native: _native.PackedMatrix) -> None:
        self.context = context
        self._native = native

    @property
    def shape(self) -> tuple[int, int]:
        return self._native.shape()

    @property
    def T(self) -> PackedMatrix:
        """The transpose, which shares this snapshot."""
        return PackedMatrix(self.context, self._native.transposed())

    def refill(self, b: Array) -> None:
        """Takes a new snapshot of the same size, in place. No product may be reading this one meanwhile."""
        self._native.refill(_arrays.readable("B", b))
