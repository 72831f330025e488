"""Compiles kernels at first use, and hands them their arguments."""

import re
import struct
from functools import cache
from importlib.resources import files
from math import prod
from typing import Any

import cupy
import numpy as np

from ragged._backend.cuda import limits
from ragged._backend.cuda.limits import THREADS
from ragged._errors import RaggedError, resized
from ragged._types import Array, Dtype

# The dtypes that kernels compute on. The code of each is its place here, with floats last.
_DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64"),
)

# The kernels get these numbers as macros, so that each is stated once.
OPTIONS = (
    "--std=c++17",
    *(f"-D{name}={size}" for name, size in vars(limits).items() if name.isupper()),
    *(f"-DDTYPE_{name.upper()}={code}" for code, name in enumerate(_DTYPES)),
)

NO_ARRAY = (0, 0, 0, 0, 0)  # what `describe` would give for an array that is absent


def source_of(file: str) -> str:
    """A file with its headers written out, since CuPy's cache would not see them change."""
    seen = set()

    def read(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = (files(__package__) / "kernels" / name).read_text(encoding="utf-8")
        text = text.replace("#pragma once", "")
        return re.sub(r'#include "(.+)"', lambda match: read(match[1]), text)

    return read(file)


@cache
def _kernel(file: str, name: str, device: int) -> Any:
    module = cupy.RawModule(code=source_of(file), options=OPTIONS, name_expressions=[name])
    return module.get_function(name)


def launch(file: str, name: str, threads: int, *arguments: Any) -> None:
    """Runs at least this many threads, on the current device and stream.

    An argument is a tuple for a struct, or an int, a float, an array or None. All take 8 bytes.
    """
    if threads:  # CuPy would run an empty grid as one block
        kernel = _kernel(file, name, cupy.cuda.runtime.getDevice())
        kernel((-(-threads // THREADS),), (THREADS,), tuple(map(_by_value, arguments)))


def _by_value(argument: Any) -> Any:
    data = _bytes_of(argument)
    return np.frombuffer(data, _struct_dtype(len(data)))


@cache
def _struct_dtype(size: int) -> Dtype:
    return np.dtype([("words", np.int64, (size // 8,))])


def _bytes_of(argument: Any) -> bytes:
    if isinstance(argument, tuple):
        return b"".join(map(_bytes_of, argument))
    if isinstance(argument, cupy.ndarray):
        return struct.pack("Q", argument.data.ptr)
    return struct.pack("d" if isinstance(argument, float) else "q", argument or 0)


@cache
def _dtype_code(dtype: Dtype) -> int:
    return _DTYPES.index(dtype.name) if dtype.name in _DTYPES else -1


def check_rows(array: Array, expected: int) -> None:
    if len(array) != expected:
        raise resized(len(array), expected)


def column_stride(array: Array) -> int | None:
    """The stride that steps through all the elements of an item, if there is one."""
    stride, cols = int(array.itemsize), 1
    for size, step in zip(array.shape[:0:-1], array.strides[:0:-1], strict=True):
        if size != 1 and cols == 1:
            stride = step
        elif size != 1 and step != cols * stride and array.size:
            return None
        cols *= size
    return stride


def describe(array: Array) -> tuple[Any, ...]:
    """The fields of the kernels' `Array` struct. `array` must have a column stride."""
    if array.data.ptr % array.dtype.alignment:
        raise RaggedError("the GPU cannot read values that are not aligned for their dtype")
    cols = prod(array.shape[1:])
    return array, cols, array.strides[0], column_stride(array), _dtype_code(array.dtype)


def readable(array: Array, out: Array | None = None, in_place: bool = False) -> Array:
    """`array`, or a copy if it has no column stride or writing to `out` could change it."""
    is_at_risk = could_overwrite(out, array, in_place)
    return array.copy() if is_at_risk or column_stride(array) is None else array


def could_overwrite(out: Array | None, array: Array, in_place: bool = False) -> bool:
    """Whether writing `out` could change `array`. With `in_place`, they may be the same view."""
    if out is None or out.size == 0 or array.size == 0:
        return False
    # cupy.may_share_memory is false for two parts of a tensor that each came through DLPack.
    (start, stop), (out_start, out_stop) = _byte_range(array), _byte_range(out)
    overlaps = start < out_stop and out_start < stop
    return overlaps and not (in_place and _layout(array) == _layout(out))


def _byte_range(array: Array) -> tuple[int, int]:
    reaches = [(size - 1) * step for size, step in zip(array.shape, array.strides, strict=True)]
    start = array.data.ptr + sum(reach for reach in reaches if reach < 0)
    return start, start + sum(map(abs, reaches)) + array.itemsize


def _layout(array: Array) -> tuple[Any, ...]:
    return array.data.ptr, array.shape, array.strides, array.itemsize
