"""Finds the back end that an array belongs to."""

from typing import Any

import numpy as np

from ragged._backend import cpu
from ragged._backend.protocol import Backend
from ragged._types import Array, HostArray


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray)


def as_array(value: Any, name: str) -> Array:
    """`value` as a plain array of its back end, without a copy."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise TypeError(f"{name} is a masked array, whose mask would be lost; use .filled()")
    if not hasattr(value, "__array__") and not isinstance(value, range | memoryview):
        raise TypeError(f"{name} must be an array or a list, not {type(value).__name__}")
    return np.asarray(value)


def backend_of(*arrays: Array) -> Backend:
    return cpu


def to_host(array: Array) -> HostArray:
    return backend_of(array).to_host(array)
