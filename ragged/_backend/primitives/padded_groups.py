"""Sequences of similar length as dense arrays, for attention where it has no kernel."""

from collections.abc import Iterator

import numpy as np

from ragged._backend.primitives import Backend
from ragged._core import Segments, level_from_lengths
from ragged._types import Array, Integers

# About the most elements that one array of a group should have, unless one sequence needs more.
MOST_ELEMENTS = 1 << 22


def similar_pairs(queries: Segments, keys: Segments, heads: int, width: int) -> list[Integers]:
    """The numbers of the sequences, in one group or more, where both lengths are similar."""

    def size_class(lengths: Integers) -> Integers:
        """Two to each doubling, except that the shortest few lengths share one."""
        return np.array(np.ceil(2 * np.log2(lengths + 8)), np.int64)

    def cut_to_size(group: Integers) -> Iterator[Integers]:
        rows, cols = (int(level.lengths[group].max(initial=1)) for level in (queries, keys))
        count = max(MOST_ELEMENTS // (heads * max(rows * cols, (rows + cols) * width)), 1)
        return (group[first : first + count] for first in range(0, max(len(group), 1), count))

    classes = size_class(queries.lengths) << 8 | size_class(keys.lengths)
    order = np.argsort(classes, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(classes[order])) + 1)
    return [part for group in groups for part in cut_to_size(group)]


class PaddedGroup:
    """Some sequences of a level, with zeros before each, so that they all end together."""

    def __init__(self, backend: Backend, segments: Segments, chosen: Integers) -> None:
        self._backend, self._origins = backend, segments.offsets[chosen]
        self._level = level_from_lengths(segments.lengths[chosen])
        self.count, self.length = len(chosen), max(self._level.longest, 1)
        self.padding = self.length - self._level.lengths
        self._starts = np.arange(self.count) * self.length + self.padding

    def padded(self, values: Array) -> Array:
        """From the items of the whole level to `(count, length, ...)`."""
        backend = self._backend
        items = backend.ranges_at(values, self._origins, self._level)
        zero = backend.zero_row(backend.dtype_of(values), values)
        starts = backend.from_host(self._starts, values)
        rows = backend.placed(zero, self.count * self.length, starts, items, self._level)
        return rows.reshape(self.count, self.length, *values.shape[1:])

    def unpadded(self, dense: Array) -> Array:
        """From `(count, length, ...)` to the items of the group."""
        rows = dense.reshape(self.count * self.length, *dense.shape[2:])
        return self._backend.ranges_at(rows, self._starts, self._level)


def in_original_order(
    backend: Backend, parts: list[Array], groups: list[Integers], segments: Segments
) -> Array:
    """The items of the whole level, from those of each group."""
    order, starts = np.concatenate(groups), np.empty(segments.count, np.int64)
    starts[order] = level_from_lengths(segments.lengths[order]).offsets[:-1]
    return backend.ranges_at(backend.concatenate(parts), starts, segments)
