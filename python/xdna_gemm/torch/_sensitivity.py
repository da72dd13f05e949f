"""Estimates what each layer's rounding does to a model's output and gradients, for all layers at once.

To first order, an error e in a product's result moves the output by J e. For a random v of unit variance, the
mean of (v . J e)^2 is |J e|^2, and one backward pass from v gives v J at every product. The gradients are
probed in the same way, by differentiating the backward pass. Rows are rounded apart, so each row's share is
squared alone: that makes each token a sample, and a few probes enough.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from .._errors import Error
from .._matmul import matmul
from ._frozen import widened
from ._observe import sum_of_squares
from ._products import rows
from ._trials import Trials, gradients_of, norm_squared

FORMATS = "bf16", "bfp16"


@dataclass
class Sensitivity:
    """Of one layer: for each format, the square of the relative error that it causes alone."""

    flops: int = 0
    output: dict[str, float] = field(default_factory=lambda: dict.fromkeys(FORMATS, 0.0))
    gradients: dict[str, float] = field(default_factory=lambda: dict.fromkeys(FORMATS, 0.0))


class _Call(NamedTuple):
    layer: Sensitivity
    x: Tensor
    weight: Tensor
    y: Tensor

    @property
    def flops(self) -> int:
        return 2 * self.x.numel() * self.weight.shape[0]


class _Product(NamedTuple):
    call: _Call
    result: Tensor
    errors: dict[str, Tensor]  # by format


def _errors(trials: Trials, a: Tensor, b: Tensor) -> dict[str, Tensor]:
    a, b = widened(a.detach()), widened(b.detach())
    results = {name: matmul(a, b, context=runtime.context()) for name, runtime in trials.runtimes.items()}
    return {name: results[name].sub_(results["f32"]) for name in FORMATS}


def _probe(
    targets: Sequence[Tensor], products: Sequence[_Product], probes: int
) -> Iterable[tuple[_Product, dict[str, float]]]:
    """Each product that reaches the targets, with the square of the relative error that it causes in them."""
    scale = 1 / (probes * norm_squared(targets) or 1)
    generator = torch.Generator().manual_seed(0)
    squares: dict[int, dict[str, float]] = defaultdict(lambda: dict.fromkeys(FORMATS, 0.0))
    for _ in range(probes if targets else 0):
        projections = [(each * torch.randn(each.shape, generator=generator)).sum() for each in targets]
        slopes = gradients_of(
            torch.stack(projections).sum(), [product.result for product in products], retain_graph=True
        )
        for index, slope in enumerate(slopes):
            if slope is not None:
                for name, error in products[index].errors.items():
                    squares[index][name] += scale * sum_of_squares((rows(slope) * error).sum(1))
    return [(products[index], each) for index, each in squares.items()]


def _add(total: dict[str, float], squares: dict[str, float]) -> None:
    for name in FORMATS:
        total[name] += squares[name]


def _add_gradients(trials: Trials, loss: Tensor, forwards: list[_Product], probes: int) -> None:
    calls = [product.call for product in forwards]
    ends = [end for call in calls for end in (call.x, call.y)]
    one = torch.ones_like(loss, requires_grad=True)  # so that even a constant dX is in the graph
    found = gradients_of(loss, [*ends, *trials.trained], grad_outputs=one, create_graph=True)
    gradients = [each.to_dense() for each in found[len(ends) :] if each is not None]
    scale = 1 / (norm_squared(gradients) or 1)
    backwards = []
    for index, call in enumerate(calls):
        dx, dy = found[2 * index : 2 * index + 2]
        if dx is None or dy is None:
            continue
        backwards.append(_Product(call, dx, _errors(trials, rows(dy), call.weight)))
        if call.weight.requires_grad:  # dW is itself a gradient, so its error needs no probe
            errors = _errors(trials, rows(dy).T, rows(call.x))
            _add(call.layer.gradients, {name: scale * sum_of_squares(errors[name]) for name in FORMATS})
            call.layer.flops += call.flops
    for product, squares in _probe(gradients, forwards + backwards, probes):
        _add(product.call.layer.gradients, squares)
        if product.result is not product.call.y:  # training needs this dX, since it reaches a gradient
            product.call.layer.flops += product.call.flops


def sensitivities(trials: Trials, probes: int) -> dict[str, Sensitivity]:
    """Of each layer that runs. It takes one forward pass, in f32."""
    layers: dict[str, Sensitivity] = defaultdict(Sensitivity)
    calls: list[_Call] = []

    def tapped(name: str, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if not torch.is_grad_enabled():
            raise Error(
                f"{name!r} runs with gradients off, so its effect cannot be traced: take it out of no_grad, "
                "give checkpointing use_reentrant=False, or name the layer in convert's `skip`"
            )
        # The copies set this layer's dX apart from that of x's other users, and survive writes in place.
        x = x.clone().requires_grad_()
        y = trials.product("f32", x, weight, bias)
        calls.append(_Call(layers[name], x, weight, y))
        return y.clone()

    taps = {name: functools.partial(tapped, name) for name in trials.layers}
    # The fused attention has no second derivative.
    with sdpa_kernel(SDPBackend.MATH), trials.running(taps) as (output, loss):
        forwards = [_Product(call, call.y, _errors(trials, rows(call.x), call.weight.T)) for call in calls]
        for call in calls:
            call.layer.flops += call.flops
        for product, squares in _probe([output], forwards, probes):
            _add(product.call.layer.output, squares)
        if loss is not None and trials.trained:
            _add_gradients(trials, loss, forwards, probes)
    return dict(layers)
