"""Small steps that the definitions and gradients of several primitives share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ragged._backend.dtypes import FLOAT32, INT64, is_float
from ragged._backend.primitives.record import Spec
from ragged._core import Segments
from ragged._types import Array, Dtype

if TYPE_CHECKING:
    from ragged._backend.protocol import Backend


def rows_like(backend: Backend, like: Array, count: int, dtype: Dtype | None = None) -> list[Spec]:
    """The spec of `count` items shaped like those of `like`, and by default of its dtype."""
    return [Spec((count, *like.shape[1:]), backend.dtype_of(like) if dtype is None else dtype)]


def with_item_axes(leading: Array, like: Array) -> Array:
    """`leading`, with axes of size 1 added at its end so that it broadcasts against `like`."""
    return leading.reshape(leading.shape + (1,) * (like.ndim - leading.ndim))


def item_positions(backend: Backend, segments: Segments, like: Array) -> Array:
    """For each item, how many come before it in its sequence."""
    starts = backend.offsets(segments, like)[:-1]
    return backend.arange(segments.total, like) - backend.repeat(starts, segments)


def fold(backend: Backend, how: str, values: Array, segments: Segments) -> Array:
    """The "sum", "prod", "max" or "min" of each sequence, with no kernel of ours."""
    return backend.combine_rows(how, values, backend.owners(segments, values), segments.count)


def in_accumulator(backend: Backend, values: Array, result: Dtype) -> Array:
    """The values as int64 or the widest float. Sums that are not pairwise need that width."""
    return backend.astype(values, backend.widest_float(values) if is_float(result) else INT64)


def at_least_float32(backend: Backend, array: Array) -> Array:
    """For a gradient that takes several roundings. Autograd narrows it again at the end."""
    dtype = backend.dtype_of(array)
    return backend.astype(array, FLOAT32) if dtype.itemsize == 2 and is_float(dtype) else array


def scaled(backend: Backend, fresh: Array, factor: Array) -> Array:
    """`fresh * factor`, in the memory of `fresh` unless a second derivative may need that."""
    if backend.is_tracked(fresh, factor):
        return fresh * factor
    fresh *= factor
    return fresh
