"""Picks sequences, with all that is beneath them.

`levels` are those from the picked sequences down. With none, it is items that are picked.
"""

from typing import TypeAlias

from ragged import _segments
from ragged._backend import backend_of
from ragged._core import Segments
from ragged._types import Array, Integers

Levels: TypeAlias = tuple[Segments, ...]


def view(values: Array, levels: Levels, start: int, stop: int) -> tuple[Array, Levels]:
    """Those from `start` to `stop`, sharing their values."""
    kept = []
    for level in levels:
        offsets = level.offsets[start : stop + 1]
        start, stop = offsets[0], offsets[-1]
        kept.append(Segments(offsets - start))
    return values[start:stop], tuple(kept)


def gather(values: Array, levels: Levels, indices: Integers) -> tuple[Array, Levels]:
    if not levels:
        backend = backend_of(values)
        return backend.take(values, backend.from_host(indices, values)), ()
    offsets = levels[0].offsets
    starts = offsets.take(indices)
    picked = _segments.from_lengths(offsets[1:].take(indices) - starts)
    values, below = gather_ranges(values, levels[1:], starts, picked)
    return values, (picked, *below)


def gather_ranges(
    values: Array, levels: Levels, starts: Integers, ranges: Segments, step: int = 1
) -> tuple[Array, Levels]:
    """Those at `starts[s] + k * step`, for each child k of each sequence s of `ranges`."""
    if levels:
        return gather(values, levels, _segments.range_indices(starts, ranges, step))
    backend = backend_of(values)
    return backend.take_ranges(values, backend.from_host(starts, values), ranges, step), ()
