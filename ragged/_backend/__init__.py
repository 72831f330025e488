"""The few primitives that every operation is written over, and who provides them."""

from typing import Any, Protocol

import numpy as np

from ragged._backend import cpu
from ragged._core import Segments
from ragged._types import Array, Dtype, HostArray


class Backend(Protocol):
    """A module of primitives on flat arrays. Callers have checked sizes and alignment.

    `out`, where given, has the result's shape and dtype, and may overlap the inputs.
    """

    def from_host(self, array: HostArray, like: Array, /) -> Array:
        """`array`, moved to where `like` is."""

    def to_host(self, array: Array, /) -> HostArray: ...

    def check_writable(self, out: Array, /) -> None: ...

    def repeat(self, rows: Array, segments: Segments, out: Array | None = None, /) -> Array:
        """Each sequence's row, once for each of its items."""

    def softmax(
        self,
        values: Array,
        segments: Segments,
        logarithm: bool,
        dtype: Dtype,
        out: Array | None = None,
        /,
    ) -> Array: ...

    def reduce(
        self,
        name: str,
        values: Array,
        segments: Segments,
        dtype: Dtype,
        weights: Array | None = None,
        ddof: float = 0,
        /,
    ) -> Array:
        """A row per sequence. That of an empty one is the identity, or else arbitrary."""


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
