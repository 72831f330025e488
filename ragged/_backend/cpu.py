"""The primitives for NumPy arrays, on the C++ kernels."""

import numpy as np

from ragged import _core
from ragged._core import Segments, reduce, softmax
from ragged._types import HostArray

__all__ = ["check_writable", "from_host", "reduce", "repeat", "softmax", "to_host"]


def from_host(array: HostArray, like: HostArray) -> HostArray:
    return array


def to_host(array: HostArray) -> HostArray:
    return array


def check_writable(out: HostArray) -> None:
    repeats = any(size > 1 and step == 0 for size, step in zip(out.shape, out.strides, strict=True))
    if (repeats and out.size) or not out.flags.writeable:
        raise ValueError("out is read-only or broadcast; pass an array that can be written to")


def repeat(rows: HostArray, segments: Segments, out: HostArray | None = None) -> HostArray:
    if not rows.dtype.hasobject:
        return _core.repeat(rows, segments, out)
    # Strings and objects are not mere bytes, so the kernels move their row numbers instead.
    moved = rows[_core.repeat(np.arange(len(rows)), segments)]
    if out is None:
        return moved
    out[...] = moved
    return out
