"""Ranks a model's layers by what bfp16 in them does to the whole model, and chooses which to spare."""

from __future__ import annotations

import bisect
import functools
import glob
import math
import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from torch import nn

from .._errors import Error
from ._chart import bar_chart
from ._observe import PRINTED_ROWS, in_any_block
from ._sensitivity import Sensitivity, sensitivities
from ._trials import Errors, Run, Trials

WORK_STEPS = 1000  # choices whose work differs by less than one part in this many count as equally dear


class Effect(NamedTuple):
    """The estimated errors if only these layers ran in bfp16, and their share of converted layers' FLOPs."""

    output: float
    gradients: float
    work: float


class Ranking:
    """From rank_layers.

    layers, kinds: the Effect of each layer, and of all that differ only in a block's number; worst first.
    errors: the measured Errors of the model in "bfp16", and with every layer spared, in "bf16".
    """

    def __init__(self, trials: Trials, probes: int) -> None:
        self._trials = trials
        measure = trials.against_f32(with_gradients=True)
        self.errors = {
            "bfp16": measure(self._sparing([])),
            "bf16": measure(self._sparing(trials.layers)),
        }
        del measure  # it holds a copy of the gradients
        self._layers = sensitivities(trials, probes)
        self._flops = sum(layer.flops for layer in self._layers.values())
        if not self._flops:
            raise Error("no converted layer ran a product: have `run` call the model on a batch")
        kinds = defaultdict(list)
        for name, layer in self._layers.items():
            kinds[in_any_block(f".{name}.")[1:-1]].append(layer)
        self.layers = self._ranked({name: [layer] for name, layer in self._layers.items()})
        self.kinds = self._ranked(kinds)

    def formats(
        self, *, output_error: float | None = None, gradient_error: float | None = None
    ) -> dict[str, str]:
        """The `formats` for convert that keep most work in bfp16 within one limit, or both.

        The estimates propose choices. At most 11 more passes find the cheapest that is measured to be within.
        """
        if output_error is None and gradient_error is None:
            raise Error("give output_error, gradient_error or both, such as output_error=0.02")
        for option, limit in {"output_error": output_error, "gradient_error": gradient_error}.items():
            if limit is not None and not limit > 0:
                raise Error(f"{option} is {limit}, but must be above 0")
        if gradient_error is not None and not self._has_gradients:
            raise Error("gradient_error needs gradients: have `run` return a loss, and train a parameter")
        limits = Errors(output_error or math.inf, gradient_error or math.inf)
        measure = self._trials.against_f32(with_gradients=gradient_error is not None)

        @functools.cache
        def errors_of(spared: tuple[str, ...]) -> Errors:
            return measure(self._sparing(spared))

        def is_within(spared: tuple[str, ...]) -> bool:
            return all(error <= limit for error, limit in zip(errors_of(spared), limits, strict=True))

        choices = self._choices(limits)
        index = bisect.bisect_left(choices, True, key=is_within)
        if index == len(choices):
            least = errors_of(choices[-1])
            raise Error(
                f"even with every layer spared the error is {least.output:.2g} in the output"
                + f" and {least.gradients:.2g} in the gradients" * (gradient_error is not None)
                + ": allow more, or first convert the worst layers with the format 'f32'"
            )
        chosen = dict.fromkeys(choices[index], "bf16") | self._trials.own_formats
        return {glob.escape(name): number_format for name, number_format in chosen.items()}

    def draw(self, path: str | os.PathLike[str]) -> None:
        """Writes the kinds and the layers as bars, in an SVG file that needs no other."""
        tables = {"Kinds of layer": self.kinds, "Layers": self.layers}
        columns = "Error of the output", "Error of the gradients", "Share of the work"
        notes = [*self._measured(), "A bar is the estimated error if only its layers ran in bfp16."]
        Path(path).write_bytes(bar_chart("What bfp16 does to the model", notes, columns, tables))

    def __str__(self) -> str:
        lines = self._measured()
        width = max(map(len, ["layer", *self.layers]))
        for heading, effects in {"kind": self.kinds, "layer": self.layers}.items():
            lines += ["", f"{heading:<{width}}    output  gradients    work"]
            for name, effect in list(effects.items())[:PRINTED_ROWS]:
                lines.append(
                    f"{name:<{width}}  {effect.output:8.2%}  {effect.gradients:9.2%}  {effect.work:6.1%}"
                )
            if len(effects) > PRINTED_ROWS:
                lines.append(f"and {len(effects) - PRINTED_ROWS} more in `{heading}s`")
        return "\n".join(lines)

    @property
    def _has_gradients(self) -> bool:
        return any(effect.gradients for effect in self.layers.values())

    def _measured(self) -> list[str]:
        return [
            f"Measured error in {name}: {errors.output:.2%} of the output"
            + f", {errors.gradients:.2%} of the gradients" * self._has_gradients
            for name, errors in self.errors.items()
        ]

    def _sparing(self, spared: Collection[str]) -> dict[str, str]:
        return (
            dict.fromkeys(self._trials.layers, "bfp16")
            | dict.fromkeys(spared, "bf16")
            | self._trials.own_formats
        )

    def _ranked(self, groups: Mapping[str, list[Sensitivity]]) -> dict[str, Effect]:
        """Independent errors add in squares. A group's shares of the two totals decide its place."""
        effects = {
            name: Effect(
                math.sqrt(sum(layer.output["bfp16"] for layer in layers)),
                math.sqrt(sum(layer.gradients["bfp16"] for layer in layers)),
                sum(layer.flops for layer in layers) / self._flops,
            )
            for name, layers in groups.items()
        }
        output, gradients, _ = (math.hypot(*column) or 1 for column in zip(*effects.values(), strict=True))
        blame = {
            name: math.hypot(each.output / output, each.gradients / gradients)
            for name, each in effects.items()
        }
        return {name: effects[name] for name in sorted(blame, key=lambda name: -blame[name])}

    def _choices(self, limits: Errors) -> list[tuple[str, ...]]:
        """Sets of layers to spare, from none to all. Each gains the most for its work: a knapsack."""
        free = {name: layer for name, layer in self._layers.items() if name not in self._trials.own_formats}
        best = [_Choice(0, 0, ())]
        for name, layer in free.items():
            gain = sum(
                (squares["bfp16"] - squares["bf16"]) * (min(limits) / limit) ** 2
                for squares, limit in zip((layer.output, layer.gradients), limits, strict=True)
                if limit < math.inf
            )
            grown = [
                _Choice(each.flops + layer.flops, each.gain + gain, (*each.spared, name)) for each in best
            ]
            best = self._undominated(best + grown)
        return [*(choice.spared for choice in best), tuple(free)]

    def _undominated(self, choices: list[_Choice]) -> list[_Choice]:
        def step(choice: _Choice) -> int:
            return math.ceil(WORK_STEPS * choice.flops / self._flops)

        kept: list[_Choice] = []
        for choice in sorted(choices, key=lambda choice: (step(choice), -choice.gain)):
            if not kept or choice.gain > kept[-1].gain:
                kept.append(choice)
        return kept


class _Choice(NamedTuple):
    flops: int
    gain: float  # the fall in the squared errors, each weighted by its limit
    spared: tuple[str, ...]


def rank_layers(model: nn.Module, run: Run, *, probes: int = 4) -> Ranking:
    """Ranks the layers of a model that was converted to bfp16 by their effect on its output and gradients.

    run: calls the model on one batch, the same each time, and returns the output, a pair of the output and
        the loss, or an object with `logits` and perhaps `loss`. It is called four times.
    probes: more of them steady the estimates. Each is a backward pass, and a second derivative of the loss.

    The model, its gradients and PyTorch's random numbers are left as they were.
    """
    if probes < 1:
        raise Error(f"probes is {probes}, but must be 1 or more")
    trials = Trials(model, run)
    if trials.design.format != "bfp16":
        raise Error(
            f"the model is in {trials.design.format}: first convert it with design=Design(format='bfp16'), "
            "or with a manifest in that format"
        )
    return Ranking(trials, probes)
