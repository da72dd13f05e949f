"""Finds a model's linear layers, and gives them our `forward` or takes it away."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import nn

from .._context import Context, ContextOptions
from .._errors import Error
from ._linear import COPIERS, Forward, attach, forward_of, linear_base
from ._runtime import Runtime

if TYPE_CHECKING:
    from typing_extensions import Unpack

ModuleT = TypeVar("ModuleT", bound=nn.Module)

# A product with a layer like this, such as an adapter's, takes less time than calling it.
THIN_SIDE = 32
THIN_ASPECT = 8


def _obstacle(layer: nn.Module, base: type[nn.Module], parent: nn.Module | None) -> str | None:
    if isinstance(parent, nn.MultiheadAttention):
        return "nn.MultiheadAttention never calls it"
    if type(layer).forward is not base.forward:
        return f"{type(layer).__name__} has its own forward"
    if "forward" in vars(layer) and forward_of(layer) is None:
        return "something else has replaced its forward"
    for parameter in layer.parameters():
        if not parameter.is_cpu:
            return f"it is on {parameter.device}"
        if parameter.layout != torch.strided:
            return f"its weight is {parameter.layout}"
        if type(parameter.data) is not torch.Tensor or not parameter.is_floating_point():
            return "its weight is not a plain floating-point tensor"
    return None


def linear_layers(model: nn.Module) -> dict[str, str | None]:
    """The name of each, with the reason if it cannot be converted."""
    modules = dict(model.named_modules())
    return {
        name: _obstacle(layer, base, modules.get(name.rpartition(".")[0]))
        for name, layer in modules.items()
        if (base := linear_base(layer))
    }


def is_thin(layer: Any) -> bool:
    weight = getattr(layer, "weight", None)
    if weight is None or isinstance(weight, nn.UninitializedParameter) or weight.ndim != 2:
        return False
    narrow, wide = sorted(weight.shape)
    return bool(narrow <= THIN_SIDE and wide >= THIN_ASPECT * narrow)


def _is_gpt2_head(model: nn.Module, name: str) -> bool:
    """With its output head in bfp16, GPT-2 trains to a worse loss."""
    owner, in_head, _ = f".{name}.".partition(".lm_head.")
    config = getattr(model.get_submodule(owner.strip(".")), "config", None)
    return bool(in_head) and getattr(config, "model_type", None) == "gpt2"


def _matching(names: Iterable[str], pattern: str, option: str) -> list[str]:
    found = [name for name in names if fnmatchcase(name, pattern)]
    if not found:
        warnings.warn(
            f"{pattern!r} in `{option}` matches no linear layer's whole name: try '*{pattern.strip('*')}*'",
            stacklevel=3,
        )
    return found


def _keep_off_fast_path(_layer: nn.Module, _inputs: object) -> None:
    """In eval(), nn.TransformerEncoderLayer calls its layers only if one of them has a hook."""


def convert(
    model: ModuleT,
    *,
    skip: str | Iterable[str] = (),
    formats: Mapping[str, str] | None = None,
    thin_layers: bool | None = None,
    frozen_bytes: float | None = None,
    pack_frozen: bool = False,
    **options: Unpack[ContextOptions],
) -> ModuleT:
    """Makes each nn.Linear and Transformers Conv1D run forward, dX and dW on xdna-gemm, in place.

    skip: shell-style patterns for the names of layers to leave to PyTorch.
    formats: such patterns, each with a format in which its layers run on the CPU: {"*lm_head": "bf16"}.
        Under bfp16 that is the default for GPT-2's head.
    thin_layers: whether to take adapters and their like too; by default only on exact and sim.
    frozen_bytes: the most for the context's copies of frozen weights; the same as `cache_bytes`.
    pack_frozen: a promise to call refresh() after changing a frozen weight. Each is then packed, which takes
        2 bytes an element beside `frozen_bytes`, and is not read again.
    options: those of Context. Without `threads`, the layers follow torch.get_num_threads().

    A second call replaces the first one's choices, and takes in any layers that were added since.
    """
    main = Runtime(options, frozen_bytes, pack_frozen=pack_frozen)
    backend = main.context().backend  # bad options fail here, before the model is touched
    if reason := main.fallback_reason():
        warnings.warn(f"the model runs on the CPU, and not on the NPU: {reason}", stacklevel=2)

    obstacles = linear_layers(model)
    runtimes = dict.fromkeys(obstacles, main)
    on_cpu_in = functools.cache(main.on_cpu_in)  # one context for each format, however many patterns name it
    if main.context().design.format == "bfp16":
        heads = [name for name in obstacles if _is_gpt2_head(model, name)]
        runtimes |= dict.fromkeys(heads, on_cpu_in("bf16"))
    named: dict[str, Runtime] = {}
    for pattern, number_format in reversed(list((formats or {}).items())):  # the first match counts
        named |= dict.fromkeys(_matching(obstacles, pattern, "formats"), on_cpu_in(number_format))
    runtimes |= named
    for pattern in [skip] if isinstance(skip, str) else skip:
        for name in _matching(obstacles, pattern, "skip"):
            runtimes.pop(name, None)
    if left_out := [name for name in runtimes if obstacles[name]]:
        warnings.warn(
            f"{len(left_out)} linear layers stay with PyTorch, such as {left_out[0]!r}, because "
            f"{obstacles[left_out[0]]}; name them in `skip` to silence this",
            stacklevel=2,
        )
    elif not runtimes:
        warnings.warn("the model has no nn.Linear or Conv1D to convert", stacklevel=2)

    layers = {name: model.get_submodule(name) for name in runtimes if not obstacles[name]}
    if not (backend in ("exact", "sim") if thin_layers is None else thin_layers):
        # Whoever converts nothing but thin layers means those.
        layers = {
            name: layer for name, layer in layers.items() if name in named or not is_thin(layer)
        } or layers
    revert(model)
    for name, layer in layers.items():
        attach(layer, runtimes[name])
        if isinstance(model.get_submodule(name.rpartition(".")[0]), nn.TransformerEncoderLayer):
            layer.register_forward_pre_hook(_keep_off_fast_path)
    return model


def forwards(model: nn.Module) -> dict[str, Forward]:
    return {name: forward for name, layer in model.named_modules() if (forward := forward_of(layer))}


def required_forwards(model: nn.Module) -> dict[str, Forward]:
    if found := forwards(model):
        return found
    raise Error("the model has no converted layer: call xdna_gemm.torch.convert(model) first")


def converted_layers(model: nn.Module) -> list[str]:
    """The names of the layers that run on xdna-gemm."""
    return [name for name, forward in forwards(model).items() if forward.applies()]


def context_of(model: nn.Module) -> Context:
    """The context of the first converted layer, which tells, for one, what "auto" chose."""
    runtime = next(iter(required_forwards(model).values())).runtime
    return (runtime.main or runtime).context()


def refresh(model: nn.Module) -> None:
    """Drops the copies of frozen weights. Under `pack_frozen`, call it after changing one."""
    for forward in forwards(model).values():
        forward.runtime.weights().clear()


def revert(model: ModuleT) -> ModuleT:
    """Gives every converted layer back to PyTorch. Returns `model` itself."""
    for forward in forwards(model).values():
        for name in ("forward", *COPIERS):
            delattr(forward.layer, name)
        hooks = forward.layer._forward_pre_hooks
        for key in [key for key, hook in hooks.items() if hook is _keep_off_fast_path]:
            del hooks[key]
    return model
