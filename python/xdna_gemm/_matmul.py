"""Products: blocking, submitted and in batches."""

from __future__ import annotations

import functools
import threading
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict, TypeVar, get_args, overload

from . import _arrays, _native
from ._arrays import Array
from ._context import Context, PackedMatrix
from ._errors import Error

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from typing_extensions import Unpack

ArrayT = TypeVar("ArrayT", bound=Array)
Activation = Literal["gelu", "relu", "silu", "gelu_backward"]


class MatmulOptions(TypedDict, total=False):
    """The keywords of matmul, beside `out`."""

    alpha: float
    beta: float
    bias: Array | None
    activation: Activation | None
    pre_activation: Array | None
    context: Context | None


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

    `out` may hold float32 or bfloat16. Without it the result is a new float32 array of the same kind as `a`.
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
        _arrays.writable("out", out, ("float32", "bfloat16")),
        alpha,
        beta,
        None if bias is None else _arrays.bias_values(bias, b.shape[1]),
        activation or "none",
        None if pre_activation is None else touch("pre_activation", pre_activation),
    )
    return _Call((context or _default_context())._native, left, right, to, out)
