"""Picks sequences, with all that is beneath them.

`levels` are those from the picked sequences down. With none, it is items that are picked.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from ragged._backend import Backend
from ragged._lod.segments import Levels, Segments, level_from_lengths, range_indices
from ragged._types import Array, Integers

# How many parts `split` cuts at each stage. Fewer would mean more stages, and more slices to track.
_BRANCHES = 4


def view(values: Array, levels: Sequence[Segments], start: int, stop: int) -> tuple[Array, Levels]:
    """Those from `start` to `stop`, sharing their values."""
    kept, start, stop = levels_between(levels, start, stop)
    return values[start:stop], kept


def levels_between(levels: Sequence[Segments], start: int, stop: int) -> tuple[Levels, int, int]:
    """The levels of those from `start` to `stop`, and where their items start and stop."""
    kept = []
    for level in levels:
        offsets = level.offsets[start : stop + 1]
        start, stop = offsets[0], offsets[-1]
        kept.append(Segments(offsets - start))
    return tuple(kept), start, stop


def split(values: Array, offsets: Integers) -> Iterator[Array]:
    """A view of the rows between each offset and the next."""
    count = len(offsets) - 1
    if count <= _BRANCHES or not getattr(values, "requires_grad", False):
        yield from (values[start:stop] for start, stop in pairwise(offsets))
        return
    # In torch, a slice's gradient is as large as what it was cut from, so cut in stages.
    # torch.split has no such cost, but forbids writing to its results or their source.
    step = -(-count // _BRANCHES)
    for first in range(0, count, step):
        group = offsets[first : first + step + 1]
        yield from split(values[group[0] : group[-1]], group - group[0])


def gather(
    backend: Backend, values: Array, levels: Levels, indices: Integers
) -> tuple[Array, Levels]:
    """Copies of those at `indices`."""
    if not levels:
        return backend.rows_at(values, indices), ()
    offsets = levels[0].offsets
    starts = offsets.take(indices)
    picked = level_from_lengths(offsets[1:].take(indices) - starts)
    values, below = gather_ranges(backend, values, levels[1:], starts, picked, 1)
    return values, (picked, *below)


def gather_ranges(
    backend: Backend, values: Array, levels: Levels, starts: Integers, ranges: Segments, step: int
) -> tuple[Array, Levels]:
    """Those at `starts[s] + k * step`, for each child k of each sequence s of `ranges`."""
    if levels:
        return gather(backend, values, levels, range_indices(starts, ranges, step))
    return backend.ranges_at(values, starts, ranges, step), ()
