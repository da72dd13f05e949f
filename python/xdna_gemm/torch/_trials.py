"""Passes of a converted model with other arithmetic in its layers, which leave the model as it was."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._errors import Error
from ._convert import context_of, required_forwards
from ._linear import Product
from ._observe import relative, sum_of_squares
from ._operators import linear
from ._runtime import Runtime, in_format

Run = Callable[[], Any]


class Errors(NamedTuple):
    """Each is the norm of the difference from f32, over the norm of f32's result."""

    output: float
    gradients: float  # of all trained parameters together; 0 if there are none, or there is no loss


def norm_squared(tensors: Iterable[Tensor]) -> float:
    return sum(sum_of_squares(tensor.detach()) for tensor in tensors)


def gradients_of(result: Tensor | None, inputs: Sequence[Tensor], **options: Any) -> Sequence[Tensor | None]:
    """None for each input on which the result does not depend. No `.grad` changes."""
    if result is None or not result.requires_grad or not inputs:
        return [None] * len(inputs)
    return torch.autograd.grad(result, inputs, allow_unused=True, **options)


class Trials:
    """Each pass draws the same random numbers, so that dropout does not count as error."""

    def __init__(self, model: nn.Module, run: Run) -> None:
        self._model, self._run = model, run
        self._random_state = torch.get_rng_state()
        forwards = required_forwards(model)
        self.layers = list(forwards)
        self.own_formats = {
            name: str(forward.runtime.context().design.format)
            for name, forward in forwards.items()
            if forward.runtime.main
        }
        context = context_of(model)
        self.design = context.design
        self.runtimes = {
            name: Runtime({"design": in_format(self.design, name), "threads": context.threads})
            for name in ("f32", "bf16", "bfp16")
        }

    @property
    def trained(self) -> list[Tensor]:
        return [parameter for parameter in self._model.parameters() if parameter.requires_grad]

    def product(self, number_format: str, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        y: Tensor = linear(x, weight, bias, None, False, self.runtimes[number_format].route, 0, "forward")
        return y

    @contextlib.contextmanager
    def running(self, products: Mapping[str, Product]) -> Iterator[tuple[Tensor, Tensor | None]]:
        """Gives the output and the loss. Differentiate inside the block: checkpointing runs layers again."""
        forwards = required_forwards(self._model)  # each convert makes new ones
        if list(forwards) != self.layers:
            raise Error("other layers are converted now than were ranked: call rank_layers again")
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
            stack.enter_context(torch.compiler.set_stance("force_eager"))
            stack.enter_context(torch.random.fork_rng(devices=[]))
            torch.set_rng_state(self._random_state)
            _set_state_aside(self._model, stack)
            for name, forward in forwards.items():
                stack.callback(setattr, forward, "stand_in", None)
                forward.stand_in = products[name]
            yield _output_and_loss(self._run())

    def results(self, formats: Mapping[str, str], with_gradients: bool) -> tuple[Tensor, list[Tensor]]:
        products = {name: functools.partial(self.product, formats[name]) for name in self.layers}
        with self.running(products) as (output, loss):
            gradients = gradients_of(loss if with_gradients else None, self.trained)
        return output.detach(), [each.to_dense() for each in gradients if each is not None]

    def against_f32(self, with_gradients: bool) -> Callable[[Mapping[str, str]], Errors]:
        """Takes a pass now, and gives a function that measures a format for each layer in one more."""
        expected = self.results(dict.fromkeys(self.layers, "f32"), with_gradients)
        if not all(each.isfinite().all() for each in (expected[0], *expected[1])):
            raise Error("even in f32 the output or a gradient is not finite: have `run` return finite values")

        def measure(formats: Mapping[str, str]) -> Errors:
            output, gradients = self.results(formats, with_gradients)
            return Errors(_distance([output], [expected[0]]), _distance(gradients, expected[1]))

        return measure


def _set_state_aside(model: nn.Module, stack: contextlib.ExitStack) -> None:
    """The pass gets no gradients, and copies of the buffers, such as a batch norm's running mean."""
    for parameter in model.parameters():
        stack.callback(setattr, parameter, "grad", parameter.grad)
        parameter.grad = None
    copies = {buffer: buffer.clone() for buffer in model.buffers()}
    for module in model.modules():
        own = {name: buffer for name, buffer in module._buffers.items() if buffer is not None}
        stack.callback(module._buffers.update, own)
        module._buffers.update({name: copies[buffer] for name, buffer in own.items()})


def _output_and_loss(result: Any) -> tuple[Tensor, Tensor | None]:
    if isinstance(result, tuple) and len(result) == 2:
        output, loss = result
    else:
        output, loss = getattr(result, "logits", result), getattr(result, "loss", None)
    is_loss = loss is None or (isinstance(loss, Tensor) and loss.numel() == 1)
    if not (isinstance(output, Tensor) and output.is_floating_point() and is_loss):
        raise TypeError(
            "`run` must return a floating-point tensor, a pair of one and a scalar loss, "
            f"or an object with `logits` and perhaps `loss`, which this {type(result).__name__} is not"
        )
    return output, loss


def _distance(ours: Sequence[Tensor], expected: Sequence[Tensor]) -> float:
    if [each.shape for each in ours] != [each.shape for each in expected]:
        raise Error("the results changed shape between passes: have `run` use the same batch each time")
    return relative(norm_squared(a - b for a, b in zip(ours, expected, strict=True)), norm_squared(expected))
