"""The primitives that number the items of sequences, and that pick rows by indices from a LoD."""

from ragged._backend.primitives import Backend, primitive
from ragged._core import Segments, even_level
from ragged._types import Array, Integers


@primitive()
def item_positions(backend: Backend, segments: Segments, like: Array, /) -> Array:
    """For each item, how many come before it in its sequence."""
    starts = backend.offsets(segments, like)[:-1]
    return backend.arange(segments.total, like) - backend.repeat(starts, segments)


@primitive()
def ranges(backend: Backend, starts: Array, segments: Segments, step: int = 1, /) -> Array:
    """`starts[s] + k * step`, for each item k of each sequence s."""
    positions = backend.item_positions(segments, starts)
    return backend.repeat(starts, segments) + (positions if step == 1 else step * positions)


@primitive()
def rows_at(backend: Backend, values: Array, indices: Integers, /) -> Array:
    return backend.take(values, backend.from_host(indices, values))


@primitive()
def ranges_at(
    backend: Backend, values: Array, starts: Integers, segments: Segments, step: int = 1, /
) -> Array:
    return backend.take_ranges(values, backend.from_host(starts, values), segments, step)


@primitive()
def runs_at(backend: Backend, x: Array, n: int, starts: Integers, segments: Segments, /) -> Array:
    """The `n` rows from each row that `ranges_at` would take, as one item."""
    firsts = backend.ranges(backend.from_host(starts, x), segments)
    rows = backend.take_ranges(x, firsts, even_level(segments.total, n))
    return rows.reshape(segments.total, n, *x.shape[1:])
