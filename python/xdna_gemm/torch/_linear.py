"""What takes the place of a converted layer's `forward`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._errors import Error
from ._operators import linear
from ._products import observers
from ._runtime import Runtime


class Forward:
    """Stands in for one layer's `forward` method, so the layer keeps its class, parameters and hooks."""

    def __init__(self, layer: torch.nn.Module, runtime: Runtime, inputs_first: bool) -> None:
        self.layer = layer
        self.runtime = runtime
        self.inputs_first = inputs_first  # Conv1D stores W^T

    def __call__(self, input: Tensor | None = None, *, x: Tensor | None = None) -> Tensor:
        x = input if x is None else x  # nn.Linear and Conv1D name their argument differently
        if x is None:
            raise TypeError("forward() needs an input")
        if x.is_nested:
            return self._nested(x)
        layer: Any = self.layer
        weight = layer.weight
        # A parametrised weight is computed afresh for each call, so a copy of it would never pay.
        frozen = isinstance(weight, torch.nn.Parameter) and not weight.requires_grad
        weight = weight.T if self.inputs_first else weight
        if x.ndim == 0 or x.shape[-1] != weight.shape[1]:
            raise Error(
                f"the layer takes {weight.shape[1]} features, but its input has the shape {tuple(x.shape)}"
            )
        if not x.is_floating_point():
            raise TypeError(f"the layer's input holds {x.dtype}: convert it to a floating-point type")
        # Blocks that are compiled one by one can share a graph only if it names no layer.
        name = 0 if torch.compiler.is_compiling() and not observers else id(self)
        y: Tensor = linear(x, weight, layer.bias, None, frozen, self.runtime.route, name, "forward")
        return y

    def _nested(self, x: Any) -> Tensor:
        if x.layout != torch.jagged:
            return torch.nested.as_nested_tensor([self(part) for part in x.unbind()])
        return torch.nested.nested_tensor_from_jagged(
            self(x.values()),
            x.offsets(),
            x.lengths(),
            x._ragged_idx,
            x._maybe_min_seqlen,
            x._maybe_max_seqlen,
        )
