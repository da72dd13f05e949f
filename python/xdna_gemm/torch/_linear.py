"""What takes the place of a converted layer's `forward`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .._errors import Error
from ._operators import linear
from ._products import observers
from ._runtime import Runtime

Product = Callable[[Tensor, Tensor, Tensor | None], Tensor]  # of x, W and the bias

# The methods by which PyTorch copies a layer. A converted one has its own, which give the copy a new Forward.
COPIERS = "__reduce_ex__", "_replicate_for_data_parallel"


def linear_base(layer: nn.Module) -> type[nn.Module] | None:
    if isinstance(layer, nn.Linear):
        return nn.Linear
    # No model can hold a Conv1D unless Transformers is already imported.
    conv1d = getattr(sys.modules.get("transformers.pytorch_utils"), "Conv1D", None)
    return conv1d if conv1d is not None and isinstance(layer, conv1d) else None


def _is_plain(tensor: Tensor | None, ndim: int) -> bool:
    return (
        tensor is not None
        and tensor.ndim == ndim
        and tensor.is_cpu
        and tensor.layout == torch.strided
        and tensor.is_floating_point()
        and not hasattr(tensor, "__tensor_flatten__")  # as quantised and distributed tensors have
    )


class Forward:
    """Stands in for one layer's `forward` method, so the layer keeps its class, parameters and hooks.

    Any of those may change later, so each call looks again, and leaves to PyTorch what is no longer ours.
    """

    def __init__(self, layer: nn.Module, runtime: Runtime) -> None:
        self.layer = layer
        self.runtime = runtime
        self.stand_in: Product | None = None  # for the runtime, during a trial of other formats
        base = linear_base(layer)
        self.replaced = base and base.forward
        self.inputs_first = base is not nn.Linear  # Conv1D stores W^T
        vars(layer).update(__reduce_ex__=self.reduce_layer, _replicate_for_data_parallel=self.replicate_layer)

    def __setstate__(self, state: dict[str, Any]) -> None:
        Forward.__init__(self, state["layer"], state["runtime"])

    def reduce_layer(self, protocol: int) -> tuple[Any, ...]:
        """For copy and pickle. A shallow copy would otherwise share this object, and run the original."""
        reduce: Any = type(self.layer).__reduce_ex__
        make, arguments, state, *rest = reduce(self.layer, protocol)
        state = {name: value for name, value in state.items() if name not in COPIERS}
        if forward_of(self.layer) is not self:
            return make, arguments, state, *rest
        del state["forward"]
        return _converted, (self.runtime, make, *arguments), state, *rest

    def replicate_layer(self) -> nn.Module:
        """For nn.DataParallel, whose replica would share this object too."""
        replica: nn.Module = type(self.layer)._replicate_for_data_parallel(self.layer)
        for name in COPIERS:
            del vars(replica)[name]
        return attach(replica, self.runtime) if forward_of(self.layer) is self else replica

    def applies(self) -> bool:
        return type(self.layer).forward is self.replaced

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        layer: Any = self.layer
        if self.applies():
            x, weight, bias = self._input(*args, **kwargs), layer.weight, layer.bias
            if x.is_nested:
                return self._nested(x)
            if x.layout == torch.strided and _is_plain(weight, 2):
                outputs = weight.shape[1 if self.inputs_first else 0]
                if bias is None or (_is_plain(bias, 1) and bias.shape[0] == outputs):
                    return self._linear(x, weight, bias)
        return type(layer).forward(layer, *args, **kwargs)

    def _input(self, input: Tensor | None = None, *, x: Tensor | None = None) -> Tensor:
        x = input if x is None else x  # nn.Linear and Conv1D name their argument differently
        if x is None:
            raise TypeError("forward() needs an input")
        return x

    def _linear(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        # A parametrised weight is computed afresh for each call, so a copy of it would never pay.
        frozen = isinstance(weight, torch.nn.Parameter) and not weight.requires_grad
        weight = weight.T if self.inputs_first else weight
        if x.ndim == 0 or x.shape[-1] != weight.shape[1]:
            raise Error(
                f"the layer takes {weight.shape[1]} features, but its input has the shape {tuple(x.shape)}"
            )
        if not x.is_floating_point():
            raise TypeError(f"the layer's input holds {x.dtype}: convert it to a floating-point type")
        if self.stand_in is not None:
            return self.stand_in(x, weight, bias)
        # Blocks that are compiled one by one can share a graph only if it names no layer.
        name = 0 if torch.compiler.is_compiling() and not observers else id(self)
        y: Tensor = linear(x, weight, bias, None, frozen, self.runtime.route, name, "forward")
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


def attach(layer: nn.Module, runtime: Runtime) -> nn.Module:
    # A bound method, since torch.compile would make a graph for each callable object.
    vars(layer)["forward"] = Forward(layer, runtime).__call__
    return layer


def _converted(runtime: Runtime, make: Any, *arguments: Any) -> nn.Module:
    """Pickles call this by name."""
    return attach(make(*arguments), runtime)


def forward_of(layer: nn.Module) -> Forward | None:
    forward = vars(layer).get("forward")
    forward = getattr(forward, "__self__", forward)  # a pickle from release 0.1 holds the object itself
    return forward if isinstance(forward, Forward) else None
