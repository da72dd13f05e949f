"""One linear layer's three products: y = x W^T + b, dX = dY W and dW = dY^T X."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from .._context import PackedMatrix
from .._errors import Error
from .._matmul import matmul
from ._runtime import PackedWeight, Runtime, widened

# Is shown the role ("forward", "dX" or "dW") and both operands of each product.
Observer = Callable[[str, torch.Tensor, torch.Tensor], None]


class Forward:
    """Stands in for one layer's `forward` method, so the layer keeps its class, parameters and hooks."""

    def __init__(self, layer: torch.nn.Module, runtime: Runtime, inputs_first: bool) -> None:
        self.layer = layer
        self.runtime = runtime
        self.inputs_first = inputs_first  # Conv1D stores W^T
        self.packed: dict[str, PackedWeight] = {}
        self.observers: list[Observer] = []

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"packed": {}, "observers": []}

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __call__(self, input: torch.Tensor | None = None, *, x: torch.Tensor | None = None) -> torch.Tensor:
        layer: Any = self.layer
        x = input if x is None else x  # nn.Linear and Conv1D name their argument differently
        if x is None:
            raise TypeError("forward() needs an input")
        weight = layer.weight
        # A parametrised weight is computed afresh for each call, so packing it would never pay.
        frozen = isinstance(weight, torch.nn.Parameter) and not weight.requires_grad
        if not frozen:
            self.packed.clear()
        inputs = weight.shape[0 if self.inputs_first else 1]
        if x.ndim == 0 or x.shape[-1] != inputs:
            raise Error(f"the layer takes {inputs} features, but its input has the shape {tuple(x.shape)}")
        if not x.is_floating_point():
            raise TypeError(f"the layer's input holds {x.dtype}: convert it to a floating-point type")
        y: torch.Tensor = _Linear.apply(x, weight, layer.bias, self, frozen)  # type: ignore[no-untyped-call]
        return y

    def outputs_first(self, matrix: torch.Tensor) -> torch.Tensor:
        """A view of the weight, or of its gradient, in nn.Linear's layout."""
        return matrix.T if self.inputs_first else matrix

    def multiply(
        self,
        role: str,
        a: torch.Tensor,
        b: torch.Tensor,
        out: torch.Tensor,
        *,
        bias: torch.Tensor | None = None,
        frozen: bool = False,
    ) -> None:
        context = self.runtime.context()
        for observer in self.observers:
            observer(role, a, b)
        right: torch.Tensor | PackedMatrix
        if frozen:
            held = self.packed.get(role)
            if held is None or not held.matches(b, context):
                held = self.packed[role] = PackedWeight(b, context)
            right = held.packed
        else:
            right = widened(b)
        matmul(widened(a), right, out=out, bias=None if bias is None else widened(bias), context=context)


def _rows(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.reshape(math.prod(tensor.shape[:-1]), tensor.shape[-1])  # -1 fails if there are no elements


def _result_dtype(x: torch.Tensor) -> torch.dtype:
    autocast = torch.is_autocast_enabled("cpu") and x.dtype != torch.float64
    return torch.get_autocast_dtype("cpu") if autocast else x.dtype


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: torch.Tensor,
        weight: torch.Tensor,
        bias: torch.Tensor | None,
        layer: Forward,
        frozen: bool,
    ) -> torch.Tensor:
        needs_dx, needs_dw = ctx.needs_input_grad[:2]
        ctx.save_for_backward(x if needs_dw else None, weight if needs_dx else None)
        ctx.layer, ctx.frozen, ctx.x_shape, ctx.weight_shape = layer, frozen, x.shape, weight.shape
        w = layer.outputs_first(weight.detach())
        y = x.new_empty((*x.shape[:-1], len(w)), dtype=torch.float32)
        layer.multiply("forward", _rows(x), w.T, _rows(y), bias=bias, frozen=frozen)
        return y.to(_result_dtype(x))

    @staticmethod
    def backward(ctx: Any, dy: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise Error("a converted layer has no second derivative: drop create_graph, or revert the model")
        # Autograd converts each of these from float32 to the type of its input.
        dx = dw = db = None
        needs_dx, needs_dw, needs_db = ctx.needs_input_grad[:3]
        x, weight = ctx.saved_tensors
        layer: Forward = ctx.layer
        dy = _rows(dy)
        if needs_dx:
            dx = dy.new_empty(ctx.x_shape, dtype=torch.float32)
            layer.multiply("dX", dy, layer.outputs_first(weight.detach()), _rows(dx), frozen=ctx.frozen)
        if needs_dw:
            dw = dy.new_empty(ctx.weight_shape, dtype=torch.float32)
            layer.multiply("dW", dy.T, _rows(x), layer.outputs_first(dw))
        if needs_db:
            db = dy.sum(0, dtype=torch.float32)
        return dx, dw, db, None, None
