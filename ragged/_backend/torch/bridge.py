"""Shares memory between torch and NumPy or CuPy."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy import ndarray

from ragged._backend.dtypes import as_dtype
from ragged._errors import BackendError
from ragged._protocols.hooks import modes
from ragged._types import Array, Dtype, HostArray

_PLAIN_TYPES = torch.Tensor, torch.nn.Parameter
_USUAL_DTYPES = {
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.bfloat16, torch.float16, torch.float32, torch.float64),
}


@cache
def numpy_dtype(dtype: Any) -> Dtype:
    try:
        return as_dtype(dtype)
    except TypeError:
        raise BackendError(f"values of dtype {dtype} are not supported") from None


@cache
def torch_dtype(dtype: Any) -> Any:
    found = dtype if isinstance(dtype, torch.dtype) else getattr(torch, np.dtype(dtype).name, None)
    if not isinstance(found, torch.dtype):
        raise BackendError(
            f"torch cannot hold values of dtype {dtype}; keep strings and objects in NumPy, "
            "and move their ids instead"
        )
    return found


def is_plain(tensor: Any) -> bool:
    """Whether a NumPy array can stand for it: it is of no subclass, and has a usual dtype."""
    return type(tensor) in _PLAIN_TYPES and tensor.dtype in _USUAL_DTYPES


def to_array(tensor: Any, share: Callable[[Any], Array] | None = None) -> Array:
    """The same memory outside autograd, as `share` views it; by default, the contents in NumPy."""
    try:
        address = tensor.data_ptr()
    except RuntimeError:  # from a wrapper that `torch.func` left behind, which this takes off
        address = tensor.detach().data_ptr()
    if not address:  # autograd's zeros have no memory, and torch 2.6 would read garbage
        tensor = tensor.clone()
    if tensor.dtype is torch.bfloat16:  # which not every library can exchange as such
        bits = tensor.detach().resolve_neg().view(torch.int16)
        return to_array(bits, share).view(numpy_dtype(tensor.dtype))
    if share is None:
        return tensor.numpy(force=True)
    return share(tensor.detach().resolve_conj().resolve_neg())


def to_host(tensor: Any) -> HostArray:
    """The contents as a NumPy array, for code that decides what to do by them."""
    if modes.is_recorded():
        raise BackendError(
            "this reads the contents of a tensor, which the trace would keep as constants: "
            "do it before the traced function, or use torch.compile"
        )
    host: HostArray = _ToHost.apply(tensor) if modes.is_transformed() else to_array(tensor)
    return host


class _ToHost(torch.autograd.Function):  # type: ignore[misc]
    """Reads a tensor under `torch.func`, which unwraps the arguments of an autograd function."""

    @staticmethod
    def forward(tensor: Any) -> Array:
        return to_array(tensor)

    @staticmethod
    def setup_context(*_: object) -> None:
        pass


def to_tensor(array: Array) -> Any:
    """The same memory, unless torch cannot share it."""
    is_host = isinstance(array, ndarray)
    if is_host and array.flags.behaved:  # torch lets a read-only or unaligned one pass
        try:
            return torch.from_numpy(array)
        except (TypeError, ValueError):
            pass  # for a dtype or strides that need the steps below
    dtype = torch_dtype(array.dtype)
    is_shareable = all(step >= 0 and step % array.itemsize == 0 for step in array.strides)
    if is_host and not (array.flags.behaved and array.dtype.isnative):
        array = np.array(array, numpy_dtype(dtype), order="C")
    elif not is_shareable:
        array = array.copy()
    if dtype == torch.bfloat16:
        return to_tensor(array.view(np.int16)).view(dtype)
    # np.longlong is int64 too, but torch does not know every such twin.
    return torch.from_numpy(array.view(numpy_dtype(dtype))) if is_host else torch.from_dlpack(array)
