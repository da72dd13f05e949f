"""Products: blocking, submitted and in batches."""

from __future__ import annotations

import contextlib
import functools
import threading
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict, TypeVar, get_args, overload

from . import _arrays, _native
from ._arrays import Array
from ._context import Context, PackedMatrix
from ._errors import Error

if TYPE_CHECKING:
    from collections.abc import Callable

    import numpy as np
    from numpy.typing import NDArray
    from typing_extensions import Unpack

ArrayT = TypeVar("ArrayT", bound=Array)
Activation = Literal["gelu", "relu", "silu", "gelu_backward", "relu_backward", "silu_backward"]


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
    is_bare = out is bias is pre_activation is None and activation is None and beta == 0
    if (
        is_bare
        and (left := _arrays.as_it_lies(a)) is not None
        and (right := _arrays.as_it_lies(b)) is not None
    ):
        result = _arrays.new_result(a, a.shape[0], b.shape[1])
        c = _arrays.as_it_lies(result)
        (context or _default_context())._for_product().gemm(
            left, right, _native.Destination(c, alpha, 0, None, "none", None)
        )
        return result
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
    call.run()
    return call.out


class Pending:
    """A product from submit(). If it is dropped it still finishes, and the next call raises its fault."""

    def __init__(self, native: _native.Submitted | None, out: Any) -> None:
        self._native = native
        self._out = out
        self._lock = threading.Lock()
        self._error: Error | None = None

    def wait(self) -> Any:
        """Returns the result once it is complete, or raises the fault that left it incomplete."""
        with self._lock:
            try:
                if self._native is not None:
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
    if call.negated:
        call.run()
        return Pending(None, call.out)
    return Pending(call.context.submit(call.a, call.b, call.to), call.out)


def matmul_batch(a: Any, b: Any, *, out: Any = None, **options: Unpack[MatmulOptions]) -> Any:
    """A matmul for each matrix of the 3-dimensional `a`, several in flight at once.

    `b` is as many matrices, or one for all. `out` and `pre_activation` are stacks too. All are checked first.
    """
    kept: Any = options.get("pre_activation")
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

    def product(i: int, start: Callable[..., Any]) -> Any:
        own = options | {"pre_activation": None if kept is None else kept[i]}
        return start(a[i], b if stacks["B"] is None else b[i], out=out[i], **own)

    for i in range(len(a)):
        try:
            product(i, _prepare).check()
        except Error as error:
            raise Error(f"product {i} of the batch: {error}", error.code) from None
    with contextlib.ExitStack() as in_flight:  # it waits for all, so that no fault is left for a later call
        for i in range(len(a)):
            in_flight.callback(product(i, submit).wait)
    return out


class _Call(NamedTuple):
    context: _native.Context
    a: object
    b: object
    to: _native.Destination
    out: Array
    negated: list[Any]  # the memory of each output that is a negated view

    def check(self) -> None:
        self.context.check(self.a, self.b, self.to)

    def run(self) -> None:
        if self.negated:
            self.check()
        for memory in self.negated:
            memory.neg_()
        try:
            self.context.gemm(self.a, self.b, self.to)
        finally:
            for memory in self.negated:
                memory.neg_()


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
    if activation is not None and activation not in get_args(Activation):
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
    c = _arrays.writable("out", out, ("float32", "bfloat16"))
    negated = [c] if _arrays.is_negated(out) else []
    if pre_activation is None:
        kept = None
    elif activation and activation.endswith("_backward"):
        kept = _arrays.unversioned("pre_activation", pre_activation)
    else:
        kept = _arrays.writable("pre_activation", pre_activation)
        negated += [kept] if _arrays.is_negated(pre_activation) else []
    values = None if bias is None else _arrays.bias_values(bias, b.shape[1])
    to = _native.Destination(c, alpha, beta, values, activation or "none", kept)
    return _Call((context or _default_context())._for_product(), left, right, to, out, negated)
