"""`x[key]`, as a function of values and a LoD."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from ragged._backend import CPU, Backend, backend_of, move_beside
from ragged._errors import counted
from ragged._lod import NO_LEVELS, LoD, describe_at, levels_of, outer_lod, trusted_lod
from ragged._lod.parsing import check_depth
from ragged._lod.segments import Levels, Segments, level_from_lengths, uniform
from ragged._tensor.base import BaseTensor, values_of, with_values
from ragged._tensor.indexing.keys import read_list_key, split_key
from ragged._tensor.indexing.ragged_keys import index_by_tensor
from ragged._tensor.indexing.selection import gather, gather_ranges, levels_between, split, view
from ragged._types import Array, HostArray, Integers

_FAR = 2**62  # beyond any length, and safe to add one to


def index(x: BaseTensor, key: Any) -> tuple[Array, LoD]:
    """The values and LoD of `x[key]`."""
    values, lod = x.values, x.lod
    if type(key) is int and -len(lod) <= key < len(lod):  # the usual case in a loop, kept quick
        key %= len(lod)
        outermost, *below = levels_of(lod)
        values, levels = view(values, below, *outermost.offsets[key : key + 2].tolist())
        return values, trusted_lod(levels, lod.names[1:])
    if isinstance(key, list):
        key = read_list_key(key)
        if isinstance(key, BaseTensor):
            key = with_values(key, move_beside(key.values, values))
    backend = backend_of(values, values_of(key) if isinstance(key, BaseTensor) else None)
    with backend.using(values):
        if isinstance(key, BaseTensor):
            return index_by_tensor(backend, x, key)
        return _index_by_axes(backend, x, *split_key(key, 1 + lod.depth, values.ndim - 1))


def _index_by_axes(
    backend: Backend, x: BaseTensor, outer: list[Any], inner: list[Any]
) -> tuple[Array, LoD]:
    """`outer` has the entries for the batch and the ragged axes, and `inner` those for items."""
    values, lod = x.values, x.lod
    if not all(isinstance(entry, slice) and entry == slice(None) for entry in outer):
        cursor = _Cursor(backend, x)
        cursor.follow(outer)
        values, levels = cursor.values, tuple(cursor.levels)
        if not levels:
            item = values[0, ...][_item_key(backend, values, inner)] if inner else values[0]
            return item, NO_LEVELS
        check_depth(len(levels) - 1)
        lod = trusted_lod(levels[1:], tuple(cursor.names[1:]))
    return values[(slice(None), *_item_key(backend, values, inner))] if inner else values, lod


def sequences(x: BaseTensor) -> Iterator[tuple[Array, LoD]]:
    """`x[0]`, `x[1]` and so on."""
    (outermost, *below), names = levels_of(x.lod), x.lod.names[1:]
    parts = split(x.values, x.lod.item_offsets(0))
    for values, (start, stop) in zip(parts, pairwise(outermost.offsets), strict=True):
        yield (
            values,
            trusted_lod(levels_between(below, start, stop)[0], names) if below else NO_LEVELS,
        )


def _item_key(backend: Backend, values: Array, entries: list[Any]) -> tuple[Any, ...]:
    """The key for one item. It is tried on a stand-in, since some back ends wrap a bad index."""
    item_shape = values.shape[1:]
    try:
        np.broadcast_to(False, item_shape)[tuple(entries)]
    except (IndexError, OverflowError) as error:
        raise IndexError(f"in items of shape {item_shape}: {error}") from None
    return tuple(backend.from_host(e, values) if isinstance(e, np.ndarray) else e for e in entries)


class _Cursor:
    """Applies a key from the outside in.

    The batch is treated as one more level, with a single sequence, so that every axis picks among
    the children of a level: `levels[axis]`.
    """

    def __init__(self, backend: Backend, x: BaseTensor) -> None:
        self.backend, self.source, self.values = backend, x.lod, x.values
        self.levels = [uniform(1, len(x.lod)), *levels_of(x.lod)]
        self.names = [None, *x.lod.names]
        self.axis = 0
        self.followed: list[Any] = []

    def follow(self, entries: list[Any]) -> None:
        points = _count_points(entries)
        has_points = False
        for entry in entries:
            if entry is None:
                self.add_axis()
            elif isinstance(entry, slice):
                self.take_slice(entry)
            elif isinstance(entry, int):
                self.take_one(entry)
            else:
                # The first array makes an axis of points, and the others give their coordinates.
                positions = np.broadcast_to(self.as_positions(entry), points)
                take = self.take_one if has_points else self.take_many
                take(positions)
                has_points = True
            self.followed.append(entry)

    @property
    def level(self) -> Segments:
        return self.levels[self.axis]

    @property
    def below(self) -> Levels:
        return tuple(self.levels[self.axis + 1 :])

    def keep(self, level: Segments | None, picked: tuple[Array, Levels]) -> None:
        """Moves on with what was picked. The axis becomes `level`, or with None disappears."""
        self.values, below = picked
        if level is None:
            self.levels[self.axis :] = below
            del self.names[self.axis]
        else:
            self.levels[self.axis :] = level, *below
            self.axis += 1

    def add_axis(self) -> None:
        self.levels.insert(self.axis, uniform(self.level.count, 1))
        self.names.insert(self.axis + 1, None)
        self.axis += 1

    def take_slice(self, entry: slice) -> None:
        if entry == slice(None):
            self.axis += 1
        elif self.axis == 0 and entry.step in (None, 1):
            start, stop, _ = entry.indices(self.level.total)
            stop = max(start, stop)
            self.keep(uniform(1, stop - start), view(self.values, self.below, start, stop))
        else:
            starts, lengths, step = _clamp(entry, self.level)
            kept = level_from_lengths(lengths)
            picked = gather_ranges(self.backend, self.values, self.below, starts, kept, step)
            self.keep(kept, picked)

    def take_one(self, position: int | HostArray) -> None:
        """One child of each sequence. An array gives the position for each point in turn."""
        if isinstance(position, int):
            children = self.children_at(np.array([[position]]))
            if self.axis == 0:
                self.keep(None, view(self.values, self.below, children[0], children[0] + 1))
                return
        else:
            children = self.children_at(np.resize(position, (self.level.count, 1)))
        self.keep(None, gather(self.backend, self.values, self.below, children))

    def take_many(self, positions: HostArray) -> None:
        """The same positions in every sequence."""
        children = self.children_at(positions[None, :])
        kept = uniform(self.level.count, len(positions))
        self.keep(kept, gather(self.backend, self.values, self.below, children))

    def as_positions(self, entry: HostArray) -> HostArray:
        """An index array as integers. A mask must be as long as every sequence."""
        if entry.dtype.kind != "b":
            return entry
        wrong = np.flatnonzero(self.level.lengths != len(entry))
        if len(wrong):
            raise IndexError(
                f"a mask of length {len(entry)} does not fit {self.describe(wrong[0])}"
            )
        return np.flatnonzero(entry)

    def children_at(self, positions: HostArray) -> Integers:
        """Flat indices, from positions that broadcast to a row for each sequence."""
        lengths = self.level.lengths[:, None]
        missing = (positions >= lengths) | (positions < -lengths)
        if missing.any():
            sequence, column = np.unravel_index(missing.argmax(), missing.shape)
            position = np.broadcast_to(positions, missing.shape)[sequence, column]
            raise IndexError(f"index {position} is out of range for {self.describe(int(sequence))}")
        if missing.size == 0:
            return np.empty(0, np.int64)
        positions = positions.astype(np.int64, copy=False)
        children = self.level.offsets[:-1, None] + positions
        if positions.min() < 0:
            children += (positions < 0) * lengths
        return children.ravel()

    def describe(self, sequence: int) -> str:
        """Names a sequence of the current level by where it was before any indexing."""
        length = int(self.level.lengths[sequence])
        level = sum(entry is not None for entry in self.followed) - 1
        if level < 0:
            return f"a batch of {counted(length, 'sequence')}"
        # Follow the same key through a tensor whose items are the numbers of those sequences.
        numbers = np.arange(self.source.count(level))
        ones = trusted_lod((uniform(len(numbers), 1),), (None,))
        lod = outer_lod(self.source, level) if level else ones
        twin = _Cursor(CPU, BaseTensor(numbers, lod))
        twin.follow(self.followed)
        place = describe_at(self.source, level, twin.values[sequence])
        return f"{place}, which has length {length}"


def _count_points(entries: list[Any]) -> int:
    """The length that the index arrays broadcast to."""
    arrays = (entry for entry in entries if isinstance(entry, np.ndarray))
    sizes = {int(array.sum()) if array.dtype.kind == "b" else len(array) for array in arrays}
    if len(sizes - {1}) > 1:
        raise IndexError(f"index arrays of lengths {sorted(sizes)} do not broadcast together")
    return min(sizes - {1}, default=1)


def _clamp(entry: slice, level: Segments) -> tuple[Integers, Integers, int]:
    """Python's rules for a slice, on every sequence at once: starts, lengths and the step."""
    lengths = level.lengths
    reach = level.longest + 1
    step = max(-reach, min(entry.step or 1, reach))
    low, high = (0, lengths) if step > 0 else (-1, lengths - 1)

    def bound(given: int | None, default: Any) -> Any:
        if given is None:
            return default
        given = max(-_FAR, min(given, _FAR))
        return np.maximum(lengths + given, low) if given < 0 else np.minimum(high, given)

    start = bound(entry.start, low if step > 0 else high)
    stop = bound(entry.stop, high if step > 0 else low)
    counts = stop - start if step == 1 else -((start - stop) // step)
    return level.offsets[:-1] + start, np.maximum(counts, 0), step
