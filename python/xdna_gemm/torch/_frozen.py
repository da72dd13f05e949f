"""Enters frozen weights in a context's cache, each for as long as its storage lives."""

from __future__ import annotations

import weakref
from typing import NamedTuple

import torch
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from .. import _native
from .._context import Context

READ_IN_PLACE = torch.float32, torch.bfloat16


def widened(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor itself if the library reads its type, and otherwise a float32 copy."""
    return tensor if tensor.dtype in READ_IN_PLACE else tensor.float()


def native_input(matrix: torch.Tensor) -> object:
    """It skips matmul's checks, which take longer than a small product."""
    return to_dlpack(widened(matrix))


class _Entry(NamedTuple):
    stamp: int | None  # a kept weight's address, or a packed one's count of writes
    handle: _native.KeptMatrix | _native.PackedMatrix


class FrozenWeights:
    """The handles by which a context holds them. None refers to its weight, which is thus free to go.

    PyTorch does not count every write, and may move a storage. So a weight is kept with unannounced changes,
    which is right whatever comes to lie at its address, and is packed only on the user's promise.
    """

    def __init__(self, context: Context, packs: bool) -> None:
        self.context = context
        self._packs = packs
        self._keeps = context.backend in ("sim", "xrt")  # the others read a weight where it lies
        self._entries: weakref.WeakKeyDictionary[object, dict[object, _Entry]] = weakref.WeakKeyDictionary()

    def size_bytes(self) -> int:
        handles = [entry.handle for entries in self._entries.values() for entry in entries.values()]
        snapshots = [handle for handle in handles if isinstance(handle, _native.PackedMatrix)]
        return self.context.cached_bytes + sum(snapshot.size_bytes() for snapshot in snapshots)

    def clear(self) -> None:
        self._entries.clear()

    def operand(self, weight: torch.Tensor, frozen: bool) -> object:
        """What a product should be given for `weight`. The bits of the result are the same."""
        if frozen and self._packs:
            return self._packed(weight)
        if frozen and self._keeps and weight.dtype in READ_IN_PLACE:
            self._handle(weight, weight.data_ptr())
        elif self._entries:
            self._entries.pop(weight.untyped_storage(), None)
        return native_input(weight)

    def _packed(self, weight: torch.Tensor) -> _native.PackedMatrix:
        packed = self._handle(weight, None if weight.is_inference() else weight._version)
        assert isinstance(packed, _native.PackedMatrix)
        return packed.transposed() if _lies_by_columns(weight) else packed

    def _handle(self, weight: torch.Tensor, stamp: int | None) -> _native.KeptMatrix | _native.PackedMatrix:
        weight = weight.T if _lies_by_columns(weight) else weight  # so that forward and dX share one
        entries = self._entries.setdefault(weight.untyped_storage(), {})
        place = weight.storage_offset(), weight.shape, weight.stride(), weight.dtype
        entry = entries.get(place)
        if entry is None or entry.stamp != stamp:
            context, values = self.context._native, native_input(weight)
            handle = context.pack(values) if self._packs else context.keep(values, announced=False)
            entry = entries[place] = _Entry(stamp, handle)
        return entry.handle


def _lies_by_columns(matrix: torch.Tensor) -> bool:
    return matrix.stride(0) < matrix.stride(1)


def FrozenCopies(frozen_bytes: float | None) -> float | None:
    """Pickles of version 1 call this for Runtime's second argument."""
    return frozen_bytes
