"""Turns a value such as `fill=` or `empty=` into one row, which can then be repeated."""

from math import prod
from typing import Any

import numpy as np

from ragged._arguments import settled
from ragged._backend import Backend, backend_of, dtype_of
from ragged._backend.dtypes import INT64
from ragged._convert.casting import array_of, cast, cast_objects
from ragged._core import item_shape_of, library_of, row_of_number
from ragged._errors import RaggedError
from ragged._types import LISTS, Array, Dtype, HostArray


def fill_row(backend: Backend, value: Any, dtype: Dtype, like: Array, name: str) -> Array:
    """`as_fill` for items like those of `like`, and where they are. A tensor keeps its gradient.

    None is the dtype's zero.
    """
    if value is None:
        return backend.zero_row(dtype, like)
    item_shape = item_shape_of(like)
    if library_of(value) in (None, "numpy"):
        return backend.from_host(as_fill(value, dtype, item_shape, name), like)
    backend_of(like, value)  # which refuses a value on another device
    # To broadcast it, broadcast the numbers of its elements on the host, and take those.
    size = prod(value.shape)
    elements = as_fill(np.arange(size).reshape(value.shape), INT64, item_shape, name).flatten()
    with backend.using(like):
        flat = value.reshape(size)
        flat = flat if dtype_of(flat) == dtype else cast(flat, dtype, lambda _: f"{name}=")
        return backend.rows_at(flat, elements).reshape(1, *item_shape)


def as_fill(value: Any, dtype: Dtype, item_shape: tuple[int, ...], name: str) -> HostArray:
    """A scalar or an item, such as `fill=`, as a single row."""
    row = row_of_number(value, dtype, item_shape)
    return _row_of_anything(settled(value), dtype, item_shape, name) if row is None else row


def _row_of_anything(value: Any, dtype: Dtype, item_shape: tuple[int, ...], name: str) -> HostArray:
    def place(_: int) -> str:
        return f"{name}="

    if isinstance(value, np.ndarray):
        row = cast(value[None], dtype, place)[0, ...]
    elif dtype.names and isinstance(value, tuple):
        row = cast_objects([value], dtype, place).reshape(())
    elif _is_missing_string(value, dtype):
        row = np.array(value, dtype)
    elif isinstance(value, LISTS) and (item_shape or dtype.kind != "O"):
        boxed = np.array(value, object)
        if any(isinstance(entry, LISTS) for entry in boxed.flat):
            raise RaggedError(f"{name} must be rectangular, with the items' shape {item_shape}")
        row = array_of(boxed.ravel().tolist(), dtype, place).reshape(boxed.shape)
    else:
        row = array_of([value], dtype, place).reshape(())
    try:
        return (row if row.shape == item_shape else np.broadcast_to(row, item_shape))[None].copy()
    except ValueError:
        message = f"{name} has shape {row.shape}, but the items have shape {item_shape}"
        raise RaggedError(message) from None


def _is_missing_string(value: Any, dtype: Dtype) -> bool:
    missing = getattr(dtype, "na_object", "")
    return not isinstance(missing, str) and repr(value) == repr(missing)
