"""Finds the back end that an array belongs to, and moves arrays between back ends."""

import sys
from contextlib import AbstractContextManager
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy import ndarray  # looking it up on `np` costs a twentieth of a small call

from ragged._backend import cpu
from ragged._backend.cuda_loader import load_cuda
from ragged._backend.dtypes import as_dtype
from ragged._backend.protocol import Backend, TorchBackend
from ragged._errors import BackendError
from ragged._types import Array, Dtype, HostArray


def _is_cupy(value: object) -> bool:
    # Nobody can have a library's array without having imported the library.
    return isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ()))


def is_torch(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


@cache
def _load_torch() -> TorchBackend:
    try:
        import_module("torch")
    except ImportError as error:
        raise BackendError("the torch back end needs torch: install the torch extra") from error
    # With a plain import, mypy holds the module to the protocol.
    from ragged._backend import torch

    return torch


def is_array(value: object) -> bool:
    return isinstance(value, ndarray) or _is_cupy(value) or is_torch(value)


def as_array(value: Any, name: str) -> Array:
    """`value` as a plain array of its back end, without a copy."""
    if type(value) is ndarray or _is_cupy(value):
        return value
    if is_torch(value):
        if value.is_nested or str(value.layout) != "torch.strided":
            raise TypeError(f"{name} must be a dense tensor; for a nested one, use from_nested")
        return value
    if isinstance(value, ndarray) and hasattr(value, "mask"):
        raise TypeError(f"{name} is a masked array, whose mask would be lost; use .filled()")
    if not hasattr(value, "__array__") and not isinstance(value, range | memoryview):
        raise TypeError(f"{name} must be an array or a list, not {type(value).__name__}")
    return np.asarray(value)


def backend_of(*arrays: Array | None) -> Backend:
    """The back end of these arrays, which must all be in one place. None is passed over."""
    for array in arrays:
        if type(array) is not ndarray and array is not None:
            break
    else:
        return cpu
    places = list(dict.fromkeys(_place(array) for array in arrays if array is not None))
    if len(places) > 1:
        raise BackendError(
            f"the operands are in different places, {' and '.join(places)}: "
            "move them to one with x.to(...), or convert the plain array"
        )
    if places[0] == "NumPy":
        return cpu
    return load_cuda() if places[0].startswith("CuPy") else _load_torch()


def _place(array: Array) -> str:
    if is_torch(array):
        return f"torch on {array.device}"
    return f"CuPy on device {array.device.id}" if _is_cupy(array) else "NumPy"


def using(array: Array) -> AbstractContextManager[Any]:
    """Within this, the array library's own operators run where `array` is."""
    return backend_of(array).using(array)


def dtype_of(array: Array) -> Dtype:
    """The NumPy dtype, whatever the back end calls it."""
    is_foreign = type(array) is not ndarray and is_torch(array)
    dtype: Dtype = _load_torch().dtype_of(array) if is_foreign else array.dtype
    return dtype


def astype(array: Array, dtype: Any, copy: bool = False) -> Array:
    if not isinstance(dtype, type):  # np.dtype would take a class such as StringDType for "object"
        dtype = as_dtype(dtype)
    if is_torch(array):
        return _load_torch().astype(array, dtype, copy)
    with using(array):
        return array.astype(dtype, order="C" if copy else "K", copy=copy)


def unshared(array: Array) -> Array:
    """What to pickle: torch would otherwise pickle all of the memory that a slice is part of."""
    if is_torch(array) and array.untyped_storage().nbytes() > array.nbytes:
        return array.detach().clone().requires_grad_(array.requires_grad)
    return array


def to_host(array: Array) -> HostArray:
    return backend_of(array).to_host(array)


def adopt(values: Array, like: Array, combined: bool = True) -> Array:
    """Values that came from lists, moved to where `like` is.

    To torch, a Python float has no width of its own. It takes that of `like`, but a short one only
    if the two are to be `combined` into one result, and none that it would overflow.
    """
    if not isinstance(values, ndarray):
        return values
    if is_torch(like) and values.dtype == np.float64:
        dtype = dtype_of(like.new_empty(0) * 0.5)
        with np.errstate(over="ignore"):
            narrow = values.astype(dtype if combined or dtype.itemsize > 2 else np.float32)
        values = narrow if (np.isinf(narrow) == np.isinf(values)).all() else values
    return backend_of(like).from_host(values, like)


def convert(array: Array, backend: str, device: Any) -> Array:
    if backend == "torch":
        return _load_torch().to_device(array, device)
    if backend == "cupy":
        return load_cuda().to_device(
            _load_torch().to_cupy(array) if is_torch(array) else array, device
        )
    if backend != "numpy":
        raise BackendError(f"there is no back end {backend!r}; choose 'numpy', 'cupy' or 'torch'")
    if device not in (None, "cpu"):
        raise BackendError(f"NumPy has no device {device!r}")
    return to_host(array)
