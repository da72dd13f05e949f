"""A linear layer's three products on real tensors: y = x W^T + b, dX = dY W and dW = dY^T X."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from .. import _native
from ._frozen import native_input
from ._runtime import find_runtime

# Is shown the role ("forward", "dX" or "dW") and both operands of each product.
Observer = Callable[[str, Tensor, Tensor], None]
observers: dict[int, list[Observer]] = {}  # by layer


def rows(tensor: Tensor) -> Tensor:
    if tensor.ndim == 2:
        return tensor
    return tensor.reshape(math.prod(tensor.shape[:-1]), tensor.shape[-1])  # -1 fails if there are no elements


def _written_as(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype == torch.bfloat16 else torch.float32


def _destination(out: Tensor, bias: Tensor | None = None) -> _native.Destination:
    values = None if bias is None else to_dlpack(bias.float().contiguous())
    return _native.Destination(to_dlpack(out), 1, 0, values, "none", None)


def _show(layer: int, role: str, a: Tensor, b: Tensor) -> None:
    for observer in observers.get(layer, ()):
        observer(role, a, b)


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    dtype: torch.dtype | None,
    frozen: bool,
    route: str,
    layer: int,
    role: str,
) -> Tensor:
    weights = find_runtime(route).weights()
    dtype = dtype or x.dtype
    y = torch.empty(*x.shape[:-1], weight.shape[0], dtype=_written_as(dtype), device="cpu")
    a, b = rows(x), weight.T
    _show(layer, role, a, b)
    context, right = weights.context._for_product(), weights.operand(b, frozen)
    gemm = context.gemm_packed if isinstance(right, _native.PackedMatrix) else context.gemm
    gemm(native_input(a), right, _destination(rows(y), bias))
    return y if y.dtype == dtype else y.to(dtype)


def linear_gradients(
    dy: Tensor, x: Tensor, weight: Tensor, needs_dx: bool, route: str, layer: int
) -> tuple[Tensor, Tensor]:
    """dX, or an empty tensor, and dW in the weight's own layout. The NPU works on dW while dX is staged."""
    dw = torch.empty_like(weight, dtype=_written_as(weight.dtype))
    a, b = rows(dy).T, rows(x)
    context = find_runtime(route).context()._for_product()
    in_flight = context.submit(native_input(a), native_input(b), _destination(dw))
    dx = linear(dy, weight.T, None, x.dtype, False, route, layer, "dX") if needs_dx else x.new_empty(0)
    _show(layer, "dW", a, b)
    in_flight.wait()
    return dx, dw.to(weight.dtype)
