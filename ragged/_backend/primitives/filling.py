"""The primitives that put a fill, which is one row, around or among the items."""

import numpy as np

from ragged._backend.primitives import Backend, primitive
from ragged._core import Segments, even_level, sliced_level
from ragged._types import Array


@primitive(overwrites=True)
def put_row(backend: Backend, base: Array, places: Array, row: Array, /) -> Array:
    """`base` with one row at each of these places, as `put_ranges` would return it."""
    rows = backend.repeat(row, even_level(1, len(places)))
    return backend.put_ranges(base, places, rows, even_level(len(places), 1))


@primitive(overwrites=True)
def fill_empties(backend: Backend, rows: Array, segments: Segments, fill: Array, /) -> Array:
    """A row for each sequence, with the fill in place of those of the empty ones."""
    return backend.put_row(rows, backend.from_host(segments.empties, rows), fill)


@primitive()
def marked(backend: Backend, size: int, starts: Array, segments: Segments, /) -> Array:
    """A mask that is true from each of `starts`, for the length of that sequence."""
    no, yes = (backend.from_host(np.array([truth]), starts) for truth in (False, True))
    marks = backend.repeat(yes, even_level(1, segments.total))
    return backend.placed(no, size, starts, marks, segments)


@primitive()
def pad(
    backend: Backend, x: Array, segments: Segments, starts: Array, fill: Array, size: int, most: int
) -> tuple[Array, Array]:
    """`size` rows of fill, with up to `most` items of each sequence from its start; and a mask."""
    if segments.longest > most:
        firsts, segments, _ = sliced_level(segments, slice(most))
        x = backend.ranges_at(x, firsts, segments)
    return backend.placed(fill, size, starts, x, segments), backend.marked(size, starts, segments)


@primitive()
def rolled(backend: Backend, values: Array, n: int, /) -> Array:
    """As `np.roll` on axis 0, across the ends of sequences. `abs(n)` is at most the length."""
    return backend.concatenate([values[-n:], values[:-n]])


@primitive()
def shifted(backend: Backend, values: Array, segments: Segments, n: int, fill: Array, /) -> Array:
    """Item i of each sequence at i + n, and the fill in the places that are left."""
    # All the items move as one. Those that cross into another sequence are then overwritten.
    n = max(-segments.total, min(n, segments.total))
    starts, gaps, _ = sliced_level(segments, slice(n) if n >= 0 else slice(n, None))
    places = backend.ranges(backend.from_host(starts, values), gaps)
    return backend.put_row(rolled(backend, values, n), places, fill)
