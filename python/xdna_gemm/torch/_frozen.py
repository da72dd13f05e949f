"""Enters frozen weights in a context's cache, each for as long as its storage lives."""

from __future__ import annotations

import weakref
from typing import Any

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


class FrozenWeights:
    """The handles by which a context holds them. None refers to its weight, which is thus free to go.

    PyTorch does not count every write, and may move a storage. So a weight is kept with unannounced changes,
    which is right whatever comes to lie at its address, and is packed only on the user's promise.
    """

    def __init__(self, context: Context, packs: bool) -> None:
        self.context = context
        self._packs = packs
        self._keeps = context.backend in ("sim", "xrt")  # the others read a weight where it lies
        self._entries: weakref.WeakKeyDictionary[object, dict[object, Any]] = weakref.WeakKeyDictionary()

    def size_bytes(self) -> int:
        handles = [handle for entries in self._entries.values() for _, handle in entries.values()]
        snapshots = [handle for handle in handles if isinstance(handle, _native.PackedMatrix)]
        return self.context.cached_bytes + sum(snapshot.size_bytes() for snapshot in snapshots)

    def clear(self) -> None:
        self._entries.clear()

    def operand(self, weight: torch.Tensor, frozen: bool) -> object:
        """What a product should be given for `weight`. The bits of the result are the same."""
        if frozen and (self._packs or (self._keeps and weight.dtype in READ_IN_PLACE)):
            by_columns = weight.stride(0) < weight.stride(1)
            handle = self._handle(weight.T if by_columns else weight)  # forward and dX share one
            if self._packs:
                return handle.transposed() if by_columns else handle
        elif self._entries:
            self._entries.pop(weight.untyped_storage(), None)
        return native_input(weight)

    def _handle(self, weight: torch.Tensor) -> Any:
        """It is made again when a kept weight moves, or PyTorch counts a write to a packed one."""
        entries = self._entries.setdefault(weight.untyped_storage(), {})
        place = weight.storage_offset(), weight.shape, weight.stride(), weight.dtype
        stamp = weight._version if self._packs and not weight.is_inference() else weight.data_ptr()
        known_stamp, handle = entries.get(place, (None, None))
        if known_stamp != stamp:
            context, values = self.context._native, native_input(weight)
            handle = context.pack(values) if self._packs else context.keep(values, announced=False)
            entries[place] = stamp, handle
        return handle


def FrozenCopies(frozen_bytes: float | None) -> float | None:
    """Pickles of version 1 call this for Runtime's second argument."""
    return frozen_bytes
