"""The primitives that move rows of any dtype, and compute nothing."""

from collections.abc import Callable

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


@primitive(
    result=lambda backend, values, indices: rows_like(backend, values, len(indices)),
    gradient=_back_to_their_rows("take"),
)
def take(backend: Backend, values: Array, indices: Array, /) -> Array:
    """The rows at `indices`, none of which is negative."""
    return values[indices]


@primitive(
    result=lambda backend, values, mask, count: rows_like(backend, values, count),
    gradient=_back_to_their_rows("compress"),
)
def compress(backend: Backend, values: Array, mask: Array, count: int, /) -> Array:
    """The `count` rows whose mask is true."""
    return values[mask]


@primitive(
    result=lambda backend, values, _, positions, __: rows_like(backend, values, len(positions)),
    gradient=_back_to_their_rows("take_within"),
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


@primitive(
    result=lambda backend, values, _, segments, *__: rows_like(backend, values, segments.total),
    gradient=_back_to_their_rows("take_ranges"),
)
def take_ranges(
    backend: Backend, values: Array, starts: Array, segments: Segments, step: int = 1, /
) -> Array:
    """Item k of sequence s is row `starts[s] + k * step`."""
    steps = step * backend.item_positions(segments, values)
    return backend.take(values, backend.repeat(starts, segments) + steps)


@primitive(result=lambda backend, base, *_: rows_like(backend, base, len(base)))
def put_ranges(
    backend: Backend, base: Array, starts: Array, values: Array, segments: Segments, /
) -> Array:
    """`base`, with item k of sequence s in place of row `starts[s] + k`.

    The result may reuse the memory of `base`, which must be contiguous and of no further use.
    """
    rows = backend.repeat(starts, segments) + backend.item_positions(segments, values)
    backend.put_rows(base, rows, values)
    return base


def _repeat_gradient(
    backend: Backend, backward: Backward, rows: Spec, segments: Segments
) -> list[Array]:
    return [backend.reduce("sum", backward.upstream, segments, rows.dtype)]


@primitive(
    result=lambda backend, rows, segments: rows_like(backend, rows, segments.total),
    gradient=_repeat_gradient,
)
def repeat(backend: Backend, rows: Array, segments: Segments, /) -> Array:
    """Each sequence's row, once for each of its items."""
    return backend.take(rows, backend.owners(segments, rows))
