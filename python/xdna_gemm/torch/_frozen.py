"""Converted copies of frozen weights, within a budget."""

from __future__ import annotations

import os
import weakref
from dataclasses import dataclass
from typing import Any

import torch

from .. import _arrays
from .._context import Context
from .._errors import Error

SAMPLES_PER_SIDE = 16


def widened(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor itself if the library reads its type, and otherwise a float32 copy."""
    return tensor if tensor.dtype in (torch.float32, torch.bfloat16) else tensor.float()


def _version(matrix: torch.Tensor) -> int | None:
    return None if matrix.is_inference() else matrix._version


def _sample(matrix: torch.Tensor) -> torch.Tensor:
    (height, width), (down, across) = matrix.shape, matrix.stride()
    row_step, column_step = height // SAMPLES_PER_SIDE + 1, width // SAMPLES_PER_SIDE + 1
    sizes = -(-height // row_step), -(-width // column_step)
    return matrix.as_strided(sizes, (down * row_step, across * column_step))


@dataclass
class _Copy:
    """It holds no reference to its weight, and goes when that does."""

    context: Context
    size_bytes: int
    version: int | None
    sample: torch.Tensor
    narrow: torch.Tensor | None = None
    kept: object = None

    # PyTorch counts no write that goes through `.data`, which is how PEFT merges an adapter. Comparing a
    # grid of elements catches those that change the whole matrix.
    def matches(self, weight: torch.Tensor, context: Context) -> bool:
        return (
            self.context is context
            and self.version == _version(weight)
            and torch.equal(self.sample, _sample(weight))
        )


class FrozenCopies:
    """One for each weight, which serves forward and dX. It pickles as its budget."""

    def __init__(self, budget_bytes: int | None = None) -> None:
        if budget_bytes is not None and not budget_bytes >= 0:
            raise Error(f"frozen_bytes is {budget_bytes}, but must be 0 or more")
        self._budget_bytes = budget_bytes
        self._copies: weakref.WeakKeyDictionary[object, dict[object, _Copy]] = weakref.WeakKeyDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenCopies, (self._budget_bytes,)

    def size_bytes(self) -> int:
        return sum(copy.size_bytes for copies in self._copies.values() for copy in copies.values())

    def clear(self) -> None:
        self._copies.clear()

    def operand(self, weight: torch.Tensor, frozen: bool, context: Context) -> torch.Tensor:
        """What a product should read for `weight`. It gives the same bits."""
        if not frozen:
            self._copies.pop(weight.untyped_storage(), None)
            return widened(weight)
        on_npu = context.backend in ("sim", "xrt")
        if not on_npu and weight.dtype == torch.bfloat16:
            return weight
        if weight.stride(0) < weight.stride(1):
            return self.operand(weight.T, frozen, context).T

        copies = self._copies.setdefault(weight.untyped_storage(), {})
        place = weight.storage_offset(), weight.shape, weight.stride(), weight.dtype
        copy = copies.pop(place, None)
        if copy is None or not copy.matches(weight, context):
            del copy  # before the next is made
            copy = self._copy(weight, context, on_npu)
        if copy is None:
            return widened(weight)
        copies[place] = copy
        return weight if copy.narrow is None else copy.narrow

    def _copy(self, weight: torch.Tensor, context: Context, on_npu: bool) -> _Copy | None:
        narrows = not on_npu or weight.dtype not in (torch.float32, torch.bfloat16)
        # The NPU may need a copy in each of B's two layouts.
        size_bytes = 2 * weight.numel() * (narrows + 2 * on_npu)
        if context.design.format == "f32":
            return None
        memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if self.size_bytes() + size_bytes > (
            memory_bytes // 4 if self._budget_bytes is None else self._budget_bytes
        ):
            return None
        weight = weight.detach()
        copy = _Copy(context, size_bytes, _version(weight), _sample(weight).clone())
        if narrows:
            copy.narrow = widened(weight).bfloat16()
        if on_npu:
            copy.kept = context._native.keep(
                _arrays.readable("the weight", weight if copy.narrow is None else copy.narrow)
            )
        return copy
