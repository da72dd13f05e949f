"""Hands NumPy arrays and PyTorch tensors to the extension without copies, and without importing PyTorch."""

import functools
import sys
from typing import Any, Protocol

import numpy as np

from ._errors import Error

_FLOAT32 = np.dtype(np.float32)


class Array(Protocol):
    """A NumPy array, or a PyTorch tensor on the CPU."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def ndim(self) -> int: ...


def _is_tensor(array: object) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


@functools.lru_cache(maxsize=16)  # NumPy takes longer to spell a type than a small product takes
def _name_of(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def _checked(name: str, array: Any, ndim: int, dtypes: tuple[str, ...]) -> Any:
    if _is_tensor(array):
        torch = sys.modules["torch"]
        if not array.is_cpu or array.layout != torch.strided:
            raise Error(f"{name} must be a dense tensor on the CPU, but is {array.layout} on {array.device}")
        if array.requires_grad and torch.is_grad_enabled():
            raise Error(
                f"{name} requires a gradient, which matmul drops: detach() it, or use xdna_gemm.torch"
            )
        array = array.detach()
    elif not isinstance(array, np.ndarray):
        raise TypeError(f"{name} must be a NumPy array or a PyTorch tensor, not {type(array).__name__}")
    dtype = _name_of(array.dtype)
    if dtype == "|V2" and ndim == 2:  # as np.load returns the bfloat16 of ml_dtypes
        dtype = "bfloat16"
    if dtype in ("uint16", "int16") and "bfloat16" in dtypes:
        raise TypeError(
            f"{name} holds {dtype}. If those are the bits of bf16 values, view() them as bfloat16; "
            "if they are integers, convert them to float32"
        )
    if dtype not in dtypes:
        raise TypeError(f"{name} holds {dtype}: convert it to {' or '.join(dtypes)}")
    if array.ndim != ndim:
        raise Error(f"{name} must be {ndim}-dimensional, but has the shape {tuple(array.shape)}: reshape it")
    return array


def as_it_lies(array: Any) -> object | None:
    """For one call of the extension: a float32 matrix that needs no further look. Otherwise None."""
    if type(array) is np.ndarray:
        return array if array.dtype is _FLOAT32 and array.ndim == 2 and array.flags.aligned else None
    torch = sys.modules.get("torch")
    if torch is None or type(array) is not torch.Tensor or array.dtype is not torch.float32:
        return None
    is_plain = array.ndim == 2 and array.is_cpu and array.layout is torch.strided
    if not is_plain or array.requires_grad or array.is_neg():
        return None
    capsule: object = torch.utils.dlpack.to_dlpack(array)
    return capsule


def readable(name: str, array: Array) -> object:
    matrix = _checked(name, array, 2, ("float32", "bfloat16"))
    if _is_tensor(matrix):
        return matrix.resolve_neg()  # DLPack would drop a pending change of sign
    if not matrix.flags.aligned:  # such as a field of a packed record; our strides count whole elements
        matrix = matrix.copy()
    return matrix.view(np.uint16) if matrix.itemsize == 2 else matrix


def is_negated(array: Any) -> bool:
    """Whether its memory holds the opposite of its values, as that of `z.conj().imag` does."""
    return _is_tensor(array) and array.is_neg()


def memory_of(array: Any) -> Any:
    """The same array, or for a negated tensor the opposite values that its memory holds."""
    return sys.modules["torch"]._neg_view(array) if is_negated(array) else array


def unversioned(name: str, array: Array, dtypes: tuple[str, ...] = ("float32",)) -> object:
    """As the extension takes an output, for one that it will only read."""
    matrix = _checked(name, array, 2, dtypes)
    if _is_tensor(matrix):
        return matrix.resolve_neg()
    if not (matrix.flags.writeable and matrix.flags.aligned):
        raise Error(f"{name} is read-only or unaligned: give a copy of it")
    return matrix.view(np.uint16) if matrix.itemsize == 2 else matrix


def writable(name: str, array: Array, dtypes: tuple[str, ...] = ("float32",)) -> Any:
    """For a negated tensor this is its memory, whose signs the caller must turn."""
    if not _is_tensor(array):
        return unversioned(name, array, dtypes)
    matrix = _checked(name, array, 2, dtypes)
    sys.modules["torch"].autograd.graph.increment_version(matrix)  # as any in-place operation does
    return memory_of(matrix)


def whereabouts(array: Any) -> tuple[int, int] | None:
    """The address and size of a tensor's storage, which share_memory_() and resize_() replace."""
    if not _is_tensor(array):
        return None
    storage = array.untyped_storage()
    return storage.data_ptr(), storage.nbytes()


def bias_values(bias: Array, columns: int) -> object:
    vector = _checked("bias", bias, 1, ("float32", "bfloat16"))
    if len(vector) != columns:
        raise Error(f"bias has {len(vector)} values, but the product has {columns} columns")
    if _is_tensor(vector):
        return vector.float().resolve_neg().contiguous()
    return np.require(vector, np.float32, ["C", "A"])


def new_result(like: Array, *shape: int) -> Any:
    if _is_tensor(like):
        torch = sys.modules["torch"]
        return torch.empty(*shape, dtype=torch.float32, device="cpu")
    return np.empty(shape, np.float32)
