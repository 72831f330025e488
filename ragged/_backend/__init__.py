"""Finds the back end that an array belongs to, and moves arrays between back ends."""

import sys
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ragged._backend import cpu
from ragged._backend.cuda_loader import load_cuda
from ragged._backend.protocol import Backend
from ragged._errors import BackendError
from ragged._types import Array, HostArray


def _is_cupy(value: object) -> bool:
    # Nobody can have a CuPy array without having imported CuPy.
    return isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ()))


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or _is_cupy(value)


def as_array(value: Any, name: str) -> Array:
    """`value` as a plain array of its back end, without a copy."""
    if type(value) is np.ndarray or _is_cupy(value):
        return value
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise TypeError(f"{name} is a masked array, whose mask would be lost; use .filled()")
    if not hasattr(value, "__array__") and not isinstance(value, range | memoryview):
        raise TypeError(f"{name} must be an array or a list, not {type(value).__name__}")
    return np.asarray(value)


def backend_of(*arrays: Array | None) -> Backend:
    """The back end of these arrays, which must all be in one place. None is passed over."""
    for array in arrays:
        if type(array) is not np.ndarray and array is not None:
            break
    else:
        return cpu
    places = list(dict.fromkeys(_place(array) for array in arrays if array is not None))
    if len(places) > 1:
        raise BackendError(
            f"the operands are in different places, {' and '.join(places)}: "
            "move them to one with x.to(...), cupy.asarray or .get()"
        )
    backend: Backend = cpu if places == ["NumPy"] else load_cuda()
    return backend


def _place(array: Array) -> str:
    return f"CuPy on device {array.device.id}" if _is_cupy(array) else "NumPy"


def using(array: Array) -> AbstractContextManager[Any]:
    """Within this, the array library's own operators run where `array` is."""
    return backend_of(array).using(array)


def to_host(array: Array) -> HostArray:
    return backend_of(array).to_host(array)


def adopt(values: Array, like: Array) -> Array:
    """Values that came from lists, moved to where `like` is."""
    return backend_of(like).from_host(values, like) if isinstance(values, np.ndarray) else values


def convert(array: Array, backend: str, device: Any) -> Array:
    if backend == "cupy":
        return load_cuda().to_device(array, device)
    if backend != "numpy":
        raise BackendError(f"there is no back end {backend!r}; choose 'numpy' or 'cupy'")
    if device not in (None, "cpu"):
        raise BackendError(f"NumPy has no device {device!r}")
    return to_host(array)
