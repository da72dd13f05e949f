"""Contexts, packed matrices and matmul: the Python face of xdna_gemm/context.hpp."""

from __future__ import annotations

import functools
import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict, TypeVar, get_args, overload

from . import _arrays, _native
from ._arrays import Array
from ._errors import Error
from ._plan import Design, native_design

if TYPE_CHECKING:
    from collections.abc import Mapping

    import numpy as np
    from numpy.typing import NDArray
    from typing_extensions import Unpack

ArrayT = TypeVar("ArrayT", bound=Array)
Activation = Literal["gelu", "relu", "silu", "gelu_backward"]


class SideCounters(NamedTuple):
    """What the CPU or the NPU has done since its context was made."""

    products: int
    flops: float
    staging_seconds: float
    waiting_seconds: float
    finishing_seconds: float
    computing_seconds: float


class Counters(NamedTuple):
    cpu: SideCounters
    npu: SideCounters


class ContextOptions(TypedDict, total=False):
    """The keywords of Context."""

    backend: str | None
    manifest: str | os.PathLike[str] | None
    family: str
    design: Design | None
    threads: int
    cpu_target: str
    npu_share: float | Literal["auto"] | None


class MatmulOptions(TypedDict, total=False):
    """The keywords of matmul, beside `out`."""

    alpha: float
    beta: float
    bias: Array | None
    activation: Activation | None
    pre_activation: Array | None
    context: Context | None


class Context:
    """A backend with its settings. Any number of threads may use one at once.

    backend: "cpu", "exact", "sim", "xrt" or "auto"; by default cpu, or auto if there is a manifest.
    manifest: a file or its folder, whose designs replace `design`. `family` chooses among them.
    threads: 0 follows OpenMP.
    cpu_target: one of cpu_targets(); by default the best.
    npu_share: the share of the columns, 0 to 1 or "auto", for exact, sim or xrt; cpu computes the rest.
    """

    def __init__(
        self,
        backend: str | None = None,
        *,
        manifest: str | os.PathLike[str] | None = None,
        family: str = "",
        design: Design | None = None,
        threads: int = 0,
        cpu_target: str = "",
        npu_share: float | Literal["auto"] | None = None,
    ) -> None:
        path = "" if manifest is None else str(Path(manifest))
        share = None if npu_share is None else str(npu_share)
        self._native = _native.Context(
            backend, path, family, native_design(design), threads, cpu_target, share
        )

    @property
    def backend(self) -> str:
        """The one that runs, so never "auto"."""
        return self._native.backend()

    @property
    def backend_reason(self) -> str:
        return self._native.backend_reason()

    @property
    def design(self) -> Design:
        return Design(*self._native.design().fields())

    @property
    def threads(self) -> int:
        return self._native.threads()

    @property
    def cpu_target(self) -> str:
        return self._native.cpu_target()

    @property
    def counters(self) -> Counters:
        cpu, npu = self._native.counters()
        return Counters(SideCounters(*cpu), SideCounters(*npu))

    @property
    def share_choices(self) -> dict[tuple[int, int, int], int]:
        """The NPU's columns for each (m, k, n) that npu_share="auto" has settled."""
        return {(m, k, n): columns for (m, k, n), columns in self._native.share_choices()}

    def keep_share_choices(self, choices: Mapping[tuple[int, int, int], int]) -> None:
        """Adopts another context's share_choices, and so its bits."""
        self._native.keep_share_choices(list(choices.items()))

    def pack(self, b: Array) -> PackedMatrix:
        """Converts B once, for many products. They give the same bits as with B itself."""
        return PackedMatrix(self, self._native.pack(_arrays.readable("B", b)))

    def __repr__(self) -> str:
        return f"Context({self.backend!r}, design={self.design}, threads={self.threads})"


class PackedMatrix:
    """A snapshot of B from Context.pack, for use with that context alone."""

    def __init__(self, context: Context, native: _native.PackedMatrix) -> None:
        self.context = context
        self._native = native

    @property
    def shape(self) -> tuple[int, int]:
        return self._native.shape()

    def refill(self, b: Array) -> None:
        """Takes a new snapshot of the same size, in place. No product may be reading this one meanwhile."""
        self._native.refill(_arrays.readable("B", b))


@functools.cache
def _default_context() -> Context:
    return Context()


@overload
def matmul(a: Array, b: Array | PackedMatrix, *, out: ArrayT, **options: Unpack[MatmulOptions]) -> ArrayT: ...
@overload
def matmul(
    a: NDArray[Any], b: Array | PackedMatrix, *, out: None = None, **options: Unpack[MatmulOptions]
) -> NDArray[np.float32]: ...
@overload
def matmul(
    a: ArrayT, b: Array | PackedMatrix, *, out: None = None, **options: Unpack[MatmulOptions]
) -> ArrayT: ...
def matmul(
    a: Array,
    b: Array | PackedMatrix,
    *,
    out: Array | None = None,
    alpha: float = 1,
    beta: float = 0,
    bias: Array | None = None,
    activation: Activation | None = None,
    pre_activation: Array | None = None,
    context: Context | None = None,
) -> Any:
    """out = activation(alpha a b + beta out + bias), with a and b rounded as the context's design says.

    The result holds float32. Without `out` it is a new array of the same kind as `a`.
    """
    call = _prepare(
        a,
        b,
        out,
        alpha=alpha,
        beta=beta,
        bias=bias,
        activation=activation,
        pre_activation=pre_activation,
        context=context,
    )
    call.context.gemm(call.a, call.b, call.to)
    return call.out


class Pending:
    """A product from submit(), which may still be running."""

    def __init__(self, native: _native.Submitted, out: Any) -> None:
        self._native = native
        self._out = out
        self._lock = threading.Lock()
        self._error: Error | None = None

    def wait(self) -> Any:
        """Returns the result once it is complete, or raises the fault that left it incomplete."""
        with self._lock:
            try:
                self._native.wait()
            except Error as error:
                self._error = error
        if self._error is not None:
            raise self._error
        return self._out


def submit(
    a: Array, b: Array | PackedMatrix, *, out: Array | None = None, **options: Unpack[MatmulOptions]
) -> Pending:
    """As matmul, but the NPU may still be at work on return.

    `a` and `b` may then change. Leave `out`, `bias` and `pre_activation` alone until wait().
    """
    call = _prepare(a, b, out, **options)
    return Pending(call.context.submit(call.a, call.b, call.to), call.out)


def matmul_batch(a: Any, b: Any, *, out: Any = None, **options: Unpack[MatmulOptions]) -> Any:
    """A matmul for each matrix of the 3-dimensional `a`, several in flight at once.

    `b` is as many matrices, or one for all. `out` and `pre_activation` are stacks too.
    """
    kept = options.get("pre_activation")
    stacks: dict[str, Any] = {
        "A": a,
        "B": b if len(b.shape) != 2 else None,
        "out": out,
        "pre_activation": kept,
    }
    for name, stack in stacks.items():
        if stack is not None and (len(stack.shape) != 3 or len(stack) != len(a)):
            raise Error(
                f"{name} has the shape {tuple(stack.shape)}, but must be a stack of {len(a)} matrices"
            )
    if out is None:
        _check_no_beta(options.get("beta", 0))
        out = _arrays.new_result(a, *a.shape[:2], b.shape[-1])
    in_flight = []
    for i in range(len(a)):
        options["pre_activation"] = None if stacks["pre_activation"] is None else stacks["pre_activation"][i]
        in_flight.append(submit(a[i], b if stacks["B"] is None else b[i], out=out[i], **options))
    for pending in in_flight:
        pending.wait()
    return out


class _Call(NamedTuple):
    context: _native.Context
    a: object
    b: object
    to: _native.Destination
    out: Array


def _check_no_beta(beta: float) -> None:
    if beta != 0:
        raise Error("beta scales what `out` holds: give `out` too")


def _prepare(
    a: Array,
    b: Array | PackedMatrix,
    out: Array | None,
    *,
    alpha: float = 1,
    beta: float = 0,
    bias: Array | None = None,
    activation: Activation | None = None,
    pre_activation: Array | None = None,
    context: Context | None = None,
) -> _Call:
    if activation not in (None, *get_args(Activation)):
        raise Error(f"there is no activation {activation!r}: use one of {get_args(Activation)}, or None")
    left = _arrays.readable("A", a)
    if isinstance(b, PackedMatrix):
        right: object = b._native
        context = context or b.context
    else:
        right = _arrays.readable("B", b)
    if out is None:
        _check_no_beta(beta)
        out = _arrays.new_result(a, a.shape[0], b.shape[1])
    touch = _arrays.writable if activation != "gelu_backward" else _arrays.unversioned
    to = _native.Destination(
        _arrays.writable("out", out),
        alpha,
        beta,
        None if bias is None else _arrays.bias_values(bias, b.shape[1]),
        activation or "none",
        None if pre_activation is None else touch("pre_activation", pre_activation),
    )
    return _Call((context or _default_context())._native, left, right, to, out)
