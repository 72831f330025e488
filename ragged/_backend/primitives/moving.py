"""The primitives that move rows of any dtype, and compute nothing."""

from collections.abc import Callable

import numpy as np

from ragged._backend.dtypes import BOOL, INT64
from ragged._backend.primitives import Backend, Backward, Spec, primitive, rows_like
from ragged._core import Segments
from ragged._types import Array


def _back_to_their_rows(name: str) -> Callable[..., list[Array]]:
    """The gradient of a primitive that picks rows of its first argument."""

    def gradient(backend: Backend, backward: Backward, values: Spec, *rest: object) -> list[Array]:
        upstream, count = backend.at_least_float32(backward.upstream), values.shape[0]
        # Picking from the row numbers in the same way shows where each row came from.
        sources = getattr(backend, name)(backend.arange(count, upstream), *rest)
        return [backend.combine_rows("sum", upstream, sources, count)]

    return gradient


def _are_indices(backend: Backend, indices: Array, count: int) -> bool:
    return indices.shape == (count,) and backend.dtype_of(indices) == INT64


def _take_accepts(backend: Backend, values: Array, indices: Array) -> bool:
    is_flat = _are_indices(backend, indices, len(indices))
    return is_flat and bool(((indices >= 0) & (indices < len(values))).all())


@primitive(
    result=lambda backend, values, indices: rows_like(backend, values, indices.shape[0]),
    gradient=_back_to_their_rows("take"),
    accepts=_take_accepts,
)
def take(backend: Backend, values: Array, indices: Array, /) -> Array:
    """The rows at `indices`, none of which is negative."""
    return backend.get_rows(values, indices)


def _compress_accepts(backend: Backend, values: Array, mask: Array, count: int) -> bool:
    is_mask = mask.shape == (len(values),) and backend.dtype_of(mask) == BOOL
    return is_mask and int(mask.sum()) == count


@primitive(
    result=lambda backend, values, mask, count: rows_like(backend, values, count),
    gradient=_back_to_their_rows("compress"),
    accepts=_compress_accepts,
)
def compress(backend: Backend, values: Array, mask: Array, count: int, /) -> Array:
    """The `count` rows whose mask is true."""
    return backend.take(values, backend.xp.where(mask)[0])


def _take_within_accepts(
    backend: Backend, values: Array, segments: Segments, positions: Array, picks: Segments
) -> bool:
    sizes_fit = len(values) == segments.total and picks.count == segments.count
    return sizes_fit and _are_indices(backend, positions, picks.total)


@primitive(
    result=lambda backend, values, _, __, picks: rows_like(backend, values, picks.total),
    gradient=_back_to_their_rows("take_within"),
    accepts=_take_within_accepts,
)
def take_within(
    backend: Backend, values: Array, segments: Segments, positions: Array, picks: Segments, /
) -> Array:
    """Each sequence's items at `positions`, which `picks` cuts into a list for each sequence.

    A negative position counts from the end. One that is out of range raises IndexError.
    """
    offsets = backend.offsets(segments, values)
    starts, stops = backend.repeat(offsets[:-1], picks), backend.repeat(offsets[1:], picks)
    rows = positions + backend.xp.where(positions < 0, stops, starts)
    if ((rows < starts) | (rows >= stops)).any():
        raise IndexError("a position is outside its sequence")
    return backend.take(values, rows)


def _ranges_fit(
    backend: Backend, values: Array, starts: Array, segments: Segments, step: int
) -> bool:
    if not _are_indices(backend, starts, segments.count):
        return False
    if abs(step) * (segments.longest - 1) > len(values):  # so that nothing below can overflow
        return False
    is_filled = segments.lengths > 0
    firsts = backend.to_host(starts)[is_filled]
    ends = np.stack([firsts, firsts + (segments.lengths[is_filled] - 1) * step])
    return bool(((ends >= 0) & (ends < len(values))).all())


@primitive(
    result=lambda backend, values, _, segments, *__: rows_like(backend, values, segments.total),
    gradient=_back_to_their_rows("take_ranges"),
    accepts=_ranges_fit,
)
def take_ranges(
    backend: Backend, values: Array, starts: Array, segments: Segments, step: int = 1, /
) -> Array:
    """Item k of sequence s is row `starts[s] + k * step`."""
    return backend.take(values, backend.ranges(starts, segments, step))


def _put_accepts(
    backend: Backend, base: Array, starts: Array, values: Array, segments: Segments
) -> bool:
    is_alike = values.shape == (segments.total, *base.shape[1:]) and values.dtype == base.dtype
    return is_alike and _ranges_fit(backend, base, starts, segments, 1)


@primitive(
    result=lambda backend, base, *_: rows_like(backend, base, base.shape[0]),
    accepts=_put_accepts,
    overwrites=True,
)
def put_ranges(
    backend: Backend, base: Array, starts: Array, values: Array, segments: Segments, /
) -> Array:
    """`base`, with item k of sequence s in place of row `starts[s] + k`.

    The result may reuse the memory of `base`, which must be contiguous and of no further use.
    """
    backend.put_rows(base, backend.ranges(starts, segments), values)
    return base


def _repeat_gradient(
    backend: Backend, backward: Backward, rows: Spec, segments: Segments
) -> list[Array]:
    return [backend.reduce("sum", backward.upstream, segments, rows.dtype)]


@primitive(
    result=lambda backend, rows, segments: rows_like(backend, rows, segments.total),
    gradient=_repeat_gradient,
    accepts=lambda backend, rows, segments: len(rows) == segments.count,
)
def repeat(backend: Backend, rows: Array, segments: Segments, /) -> Array:
    """Each sequence's row, once for each of its items."""
    return backend.take(rows, backend.owners(segments, rows))


@primitive(overwrites=True)
def repeat_into(backend: Backend, out: Array, rows: Array, segments: Segments, /) -> None:
    """`out` has the result's shape and dtype, and may overlap `rows`."""
    out[...] = backend.repeat(rows, segments)
