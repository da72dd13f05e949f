"""Where the matrix products of a real step ran."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torch.utils import flop_counter
from torch.utils._python_dispatch import TorchDispatchMode

from ._convert import is_thin, linear_layers, required_forwards
from ._observe import in_any_block, watching

SIDES = {"npu": "the NPU", "cpu": "xdna-gemm's CPU backend", "pytorch": "PyTorch"}


class Report:
    """Complete once its block has ended.

    flops: of matrix products, for "npu" (or exact or sim in its place), "cpu" and "pytorch".
    bypassed: each linear layer of which no product ran on xdna-gemm, with the reason.
    frozen_bytes: the memory that copies of frozen weights take.
    """

    def __init__(self) -> None:
        self.flops = dict.fromkeys(SIDES, 0.0)
        self.bypassed: dict[str, str] = {}
        self.frozen_bytes = 0

    @property
    def shares(self) -> dict[str, float]:
        return {side: flops / (sum(self.flops.values()) or 1) for side, flops in self.flops.items()}

    def __str__(self) -> str:
        lines = [f"Of {sum(self.flops.values()) / 1e9:.1f} GFLOP in matrix products:"]
        lines += [f"{share:8.1%} on {SIDES[side]}" for side, share in self.shares.items()]
        groups = Counter((in_any_block(name), reason) for name, reason in self.bypassed.items())
        lines += ["Bypassed:"] * bool(groups)
        lines += [
            f"  {name}{f' ({count})' * (count > 1)}: {reason}" for (name, reason), count in groups.items()
        ]
        return "\n".join([*lines, f"Copies of frozen weights: {self.frozen_bytes / 1e6:.0f} MB"])


class _PyTorchFlops(TorchDispatchMode):
    """PyTorch's own formulas. Its attention for the CPU has none, so it borrows that of the one for GPUs."""

    def __init__(self, report: Report) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._report = report
        aten, known = torch.ops.aten, flop_counter.flop_registry
        self._formulas = known | {
            aten._scaled_dot_product_flash_attention_for_cpu: known[aten._scaled_dot_product_flash_attention],
            aten._scaled_dot_product_flash_attention_for_cpu_backward: known[
                aten._scaled_dot_product_flash_attention_backward
            ],
        }

    def __torch_dispatch__(self, func: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        # In inference mode an operator such as `linear` arrives whole.
        with self:
            result = func.decompose(*args, **kwargs or {})
        if result is not NotImplemented:
            return result
        result = func(*args, **kwargs or {})
        if formula := self._formulas.get(func.overloadpacket):
            self._report.flops["pytorch"] += formula(*args, **kwargs or {}, out_val=result)
        return result


def _why_bypassed(layer: nn.Module, converted: bool) -> str:
    if converted:
        return "it was never called, though its weight may have been used"
    return "it is too thin to pay" if is_thin(layer) else "it was skipped, or added after convert"


@contextlib.contextmanager
def report(model: nn.Module) -> Iterator[Report]:
    """Tells where the products inside the block run. Put the backward pass there too."""
    forwards = required_forwards(model)
    runtimes = {forward.runtime for forward in forwards.values()}
    before = {(context := runtime.context()): context.counters for runtime in runtimes}
    result, called = Report(), set()
    with watching(model, lambda name, *_: called.add(name)), _PyTorchFlops(result):
        yield result
    for context, counters in before.items():
        result.flops["npu"] += context.counters.npu.flops - counters.npu.flops
        result.flops["cpu"] += context.counters.cpu.flops - counters.cpu.flops
    result.frozen_bytes = sum(runtime.weights().size_bytes() for runtime in runtimes)
    result.bypassed = {
        name: obstacle or _why_bypassed(model.get_submodule(name), name in forwards)
        for name, obstacle in linear_layers(model).items()
        if name not in called
    }
