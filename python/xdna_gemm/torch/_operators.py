"""The products as PyTorch operators, with their shapes, derivatives, and rules for autocast and vmap.

Exported programs hold calls to these, so their names and arguments never change.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from . import _products
from ._products import rows

_library = torch.library.Library("xdna_gemm", "DEF")


def _define(schema: str, on_cpu: Any) -> Any:
    name = _library.define(schema, tags=[torch.Tag.pt2_compliant_tag])
    _library.impl(name, on_cpu, "CPU")
    return getattr(torch.ops.xdna_gemm, name).default


_linear = _define(
    "linear(Tensor x, Tensor weight, Tensor? bias, ScalarType? dtype, bool frozen, str route, int layer, "
    "str role) -> Tensor",
    _products.linear,
)
_linear_gradients = _define(
    "linear_gradients(Tensor dy, Tensor x, Tensor weight, bool needs_dx, str route, int layer) "
    "-> (Tensor, Tensor)",
    _products.linear_gradients,
)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype | None, *rest: Any) -> Any:
    """The operator, by whichever way suits what PyTorch is doing."""
    if torch.compiler.is_compiling():
        return _linear(x, weight, bias, dtype, *rest)
    # These two take no registered derivative.
    if torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0:
        return _Transformable.apply(x, weight, bias, dtype, *rest)  # type: ignore[no-untyped-call]
    if _needs_dispatcher(x, weight, weight if bias is None else bias):
        return _linear(x, weight, bias, dtype, *rest)
    run = _Direct.apply if torch.is_grad_enabled() else _products.linear
    return run(x, weight, bias, _result_type(x, dtype), *rest)


def _needs_dispatcher(*tensors: Tensor) -> bool:
    """It takes longer than a small product, and matters only to tracers and unusual tensors."""
    if (
        torch._C._len_torch_dispatch_stack()
        or torch.overrides.has_torch_function(tensors)
        or torch._C._is_tracing()
    ):
        return True
    return not all(
        type(each) in (Tensor, torch.nn.Parameter)
        and each.is_cpu
        and torch._C._has_storage(each)
        and not each.is_neg()
        for each in tensors
    )


def _result_type(x: Tensor, dtype: torch.dtype | None) -> torch.dtype | None:
    """Only this follows autocast. The product rounds its own inputs, so casting them would be wasted."""
    follows = dtype is None and torch.is_autocast_enabled("cpu") and x.dtype != torch.float64
    return torch.get_autocast_dtype("cpu") if follows else dtype


def _linear_shape(
    x: Tensor, weight: Tensor, _bias: Tensor | None, dtype: torch.dtype | None, *_: object
) -> Tensor:
    return x.new_empty((*x.shape[:-1], weight.shape[0]), dtype=dtype)


def _gradient_shapes(
    _dy: Tensor, x: Tensor, weight: Tensor, needs_dx: bool, *_: object
) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape if needs_dx else 0), torch.empty_like(weight)


def _under_autocast(
    x: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype | None, *rest: object
) -> Any:
    dtype = _result_type(x, dtype)
    with torch.autocast("cpu", enabled=False):
        return _linear(x, weight, bias, dtype, *rest)


def _under_vmap(
    info: Any, dims: tuple[int | None, ...], x: Tensor, weight: Tensor, bias: Tensor | None, *rest: object
) -> tuple[Tensor, int]:
    if dims[0] is not None and dims[1] is None and dims[2] is None:
        return _linear(x.movedim(dims[0], 0), weight, bias, *rest), 0

    def operands(index: int) -> list[Tensor | None]:
        pairs = zip((x, weight, bias), dims, strict=False)
        return [each if each is None or dim is None else each.select(dim, index) for each, dim in pairs]

    return torch.stack([_linear(*operands(index), *rest) for index in range(info.batch_size)]), 0


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, weight, _, _, ctx.frozen, ctx.route, ctx.layer, _ = inputs
    ctx.x_dtype, ctx.weight_dtype, ctx.y_dtype = x.dtype, weight.dtype, output.dtype
    needs_dx, needs_dw = ctx.needs_input_grad[:2]
    ctx.save_for_backward(x if needs_dw else None, weight if needs_dx or needs_dw else None)


def _backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    needs_dx, needs_dw, needs_db = ctx.needs_input_grad[:3]
    x, weight = ctx.saved_tensors
    dx = dw = None
    if needs_dw and not torch.is_grad_enabled() and not torch._C._are_functorch_transforms_active():
        both = _linear_gradients if _needs_dispatcher(dy, x, weight) else _products.linear_gradients
        dx, dw = both(dy, x, weight, needs_dx, ctx.route, ctx.layer)
    else:  # these can be differentiated in turn
        if needs_dx:
            dx = linear(dy, weight.T, None, ctx.x_dtype, ctx.frozen, ctx.route, ctx.layer, "dX")
        if needs_dw:
            dw = linear(rows(dy).T, rows(x).T, None, ctx.weight_dtype, False, ctx.route, ctx.layer, "dW")
    db = rows(dy).sum(0, dtype=torch.float32) if needs_db else None
    return dx if needs_dx else None, dw, db, *[None] * 5


class _Direct(torch.autograd.Function):
    backward = staticmethod(_backward)

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        y = _products.linear(*arguments)
        _save(ctx, arguments, y)
        return y


class _Transformable(torch.autograd.Function):
    generate_vmap_rule = True
    backward = staticmethod(_backward)

    @staticmethod
    def forward(*arguments: Any) -> Any:
        return _linear(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _save(ctx, inputs, output)
        ctx.save_for_backward(*inputs[:2])  # vmap needs both modes to save the same
        ctx.save_for_forward(*inputs[:2])

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        x, weight = ctx.saved_tensors
        dx, dw, db = tangents[:3]
        where = ctx.route, ctx.layer, "forward"
        return linear(dx, weight, db, ctx.y_dtype, False, *where) + linear(
            x, dw, None, ctx.y_dtype, False, *where
        )


torch.library.register_fake(_linear, _linear_shape, lib=_library)
torch.library.register_fake(_linear_gradients, _gradient_shapes, lib=_library)
torch.library.register_autograd(_linear, _backward, setup_context=_save, lib=_library)
torch.library.register_vmap(_linear, _under_vmap, lib=_library)
_library.impl("linear", _under_autocast, "AutocastCPU")
