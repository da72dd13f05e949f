"""Watches the products of a converted model: their shapes, for a manifest, and what rounding does to them."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

import torch
from torch import nn

from .. import _native
from .._context import Context
from .._matmul import matmul
from .._plan import Design, Shape, native_design
from ._convert import context_of, required_forwards
from ._frozen import widened
from ._products import Observer, observers
from ._runtime import in_format

PRINTED_ROWS = 10


@contextlib.contextmanager
def watching(
    model: nn.Module, watch: Callable[[str, str, torch.Tensor, torch.Tensor], None]
) -> Iterator[None]:
    def observe(name: str, role: str, a: torch.Tensor, b: torch.Tensor) -> None:
        if a.numel() and b.numel():
            watch(name, role, a, b)

    def remove(layer: int, observer: Observer) -> None:
        observers[layer].remove(observer)
        if not observers[layer]:
            del observers[layer]

    with contextlib.ExitStack() as stack:
        for name, forward in required_forwards(model).items():
            observer = functools.partial(observe, name)
            observers.setdefault(id(forward), []).append(observer)
            stack.callback(remove, id(forward), observer)
        yield


def in_any_block(layer: str) -> str:
    return re.sub(r"(?<=\.)\d+(?=\.)", "*", layer)


class Recording:
    """`shapes` maps each (M, K, N) to its roles, such as "dX h.*.mlp.c_fc", and their numbers of calls."""

    def __init__(self, design: Design) -> None:
        self.shapes: dict[Shape, Counter[str]] = {}
        self._design = design

    def _add(self, layer: str, role: str, a: torch.Tensor, b: torch.Tensor) -> None:
        roles = self.shapes.setdefault((a.shape[0], a.shape[1], b.shape[1]), Counter())
        roles[f"{role} {in_any_block(layer)}".strip()] += 1

    def write_manifest(
        self,
        path: str | os.PathLike[str],
        *,
        design: Design | None = None,
        toolchain: str = "builtin",
        narrow_family: bool = False,
    ) -> None:
        """Writes an unbuilt manifest, by default for the model's own design. See docs/bundles.md.

        A path that does not end in .json is the bundle's folder, which is made if need be.
        """
        problems = [(shape, list(roles.items())) for shape, roles in self.shapes.items()]
        _native.write_manifest(
            os.fspath(path), problems, native_design(design or self._design), toolchain, narrow_family
        )


@contextlib.contextmanager
def record_shapes(model: nn.Module) -> Iterator[Recording]:
    """Records the products that a converted model runs inside the block. Put the backward pass there too."""
    recording = Recording(context_of(model).design)
    with watching(model, recording._add):
        yield recording


class Divergence:
    """How far each layer's products in bf16 and bfp16 lie from the same products in f32."""

    def __init__(self, backend: str, like: Context) -> None:
        def context(backend: str, number_format: str) -> Context:
            design = in_format(like.design, number_format)
            return Context(backend, design=design, threads=like.threads, cpu_target=like.cpu_target)

        self._baseline = context("cpu", "f32")
        self._contexts = {name: context(backend, name) for name in ("bf16", "bfp16")}
        # For each layer and role, sums of squares: of the f32 result, and of each format's error.
        self._squares: dict[tuple[str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))

    def _add(self, layer: str, role: str, a: torch.Tensor, b: torch.Tensor) -> None:
        a, b = widened(a.detach()), widened(b.detach())
        expected = matmul(a, b, context=self._baseline)
        squares = self._squares[layer, role]
        squares["f32"] += sum_of_squares(expected)
        for name, context in self._contexts.items():
            squares[name] += sum_of_squares(matmul(a, b, context=context).sub_(expected))

    @property
    def errors(self) -> dict[tuple[str, str], dict[str, float]]:
        """errors[layer, role][format] is |C - C_f32| / |C_f32|, in the Frobenius norm over all calls."""
        return {
            product: {name: relative(squares[name], squares["f32"]) for name in self._contexts}
            for product, squares in self._squares.items()
        }

    def __str__(self) -> str:
        """A table of the worst products under bfp16."""
        rows = sorted(self.errors.items(), key=lambda row: -row[1]["bfp16"])
        rows, rest = rows[:PRINTED_ROWS], rows[PRINTED_ROWS:]
        width = max(map(len, ["layer", *(layer for (layer, _), _ in rows)]))
        lines = [f"{'layer':<{width}}  product      bf16     bfp16"]
        for (layer, role), error in rows:
            lines.append(f"{layer:<{width}}  {role:<7}  {error['bf16']:.2e}  {error['bfp16']:.2e}")
        if rest:
            lines.append(f"and {len(rest)} more in `errors`, down to {rest[-1][1]['bfp16']:.2e} in bfp16")
        return "\n".join(lines)


def sum_of_squares(matrix: torch.Tensor) -> float:
    return float(torch.linalg.vector_norm(matrix, dtype=torch.float64)) ** 2


def relative(error_squares: float, result_squares: float) -> float:
    if result_squares == 0:  # such as the gradients behind a LoRA's B, which starts as zeros
        return math.inf if error_squares else 0.0
    return math.sqrt(error_squares / result_squares)


@contextlib.contextmanager
def measure_divergence(model: nn.Module, *, backend: str = "cpu") -> Iterator[Divergence]:
    """Repeats each product inside the block in f32, bf16 and bfp16. The model's own results do not change.

    The device and the rounding are those of the model's design; a model on npu1 gets npu2's bfp16.
    backend: "cpu" measures the rounding of the inputs; the slower "exact" adds the NPU's way of summing.
    """
    divergence = Divergence(backend, context_of(model))
    with watching(model, divergence._add):
        yield divergence
