"""Reads nested lists, of scalars, arrays or tensors, into a tensor or a plain array."""

from collections import defaultdict
from functools import lru_cache
from typing import Any

import numpy as np

from ragged import _core
from ragged._backend import Backend, as_array, backend_of, dtype_of, is_array, move_beside
from ragged._backend.dtypes import OBJECT
from ragged._convert.casting import Place, array_of, cast, common_dtype
from ragged._convert.no_items import UNDECIDED, deciding_index, is_undecided
from ragged._core import Segments, is_list_in_array
from ragged._errors import LoDError, brackets, counted, lod_error
from ragged._lod import LoD, levels_of
from ragged._lod.parsing import check_depth
from ragged._lod.segments import append_levels, level_from_lengths, path_of, range_indices, uniform
from ragged._tensor.base import (
    BaseTensor,
    Operand,
    lod_of,
    unchecked_parts,
    values_of,
    with_levels,
    with_values,
)
from ragged._types import LISTS, Array, Dtype, HostArray, Integers, Nested, Path

# Levels and item axes together. NumPy has no more axes than this.
_MAX_NESTING = 64


def read_lists(nested: Nested, dtype: Dtype | None = None, depth: int | None = None) -> Operand:
    """Lists and arrays within an object array are levels too, unless `dtype` asks for objects."""
    x = _read(nested, dtype, depth, dtype is None or dtype.kind != "O")
    if depth is not None:
        x = with_depth(x, depth)
    values, lod = unchecked_parts(x)
    check_depth(len(levels_of(lod)))
    if dtype is not None and is_undecided(values):
        return with_values(x, np.empty(values.shape, dtype))
    return x


def lod_of_lists(nested: Nested, depth: int = 1) -> LoD:
    """The nesting alone, so no value is refused. Lists with no items get at least `depth`."""
    x = _read(nested, OBJECT, None, opens_arrays=True)
    lod = lod_of(blank_like(x, values_of(x), depth) if is_blank(x) else x)
    check_depth(lod.depth)
    return lod


def _read(nested: Nested, dtype: Dtype | None, depth: int | None, opens_arrays: bool) -> Operand:
    too_deep = _core.path_deeper_than(nested, _MAX_NESTING)
    if too_deep is not None:
        raise _endless(too_deep)
    return _Reader((), dtype, opens_arrays).read(list(nested), depth)


def with_depth(x: Operand, depth: int) -> Operand:
    """Turns inner levels into item axes, or item axes into levels."""
    if len(levels_of(lod_of(x))) == depth:
        return x
    values, levels = values_of(x), list(levels_of(lod_of(x)))
    while len(levels) > depth:
        last = levels.pop()
        if last.shortest != last.longest:
            index = int(np.argmax(last.lengths != last.lengths[0]))
            here, first = (brackets(path_of(i, levels)) for i in (index, 0))
            reason = (
                f"the list at {here} has length {last.lengths[index]} and that at {first} has "
                f"{last.lengths[0]}, but here they must form a rectangular array"
            )
            raise lod_error(len(levels), index, reason)
        values = values.reshape(last.count, last.longest, *values.shape[1:])
    while len(levels) < depth:
        if values.ndim > 1:
            count, length, *item_shape = values.shape
            values = values.reshape(count * length, *item_shape)
        elif len(values) == 0:
            count = length = 0
        else:
            reason = f"depth={depth} was asked for, but the items are at depth {len(levels)}"
            raise lod_error(len(levels), 0, reason)
        levels.append(uniform(count, length))
    return with_levels(values, levels, lod_of(x).names)


def is_blank(x: Operand) -> bool:
    """Whether it came from lists with no items, so that its dtype and depth are only a guess."""
    return is_undecided(values_of(x)) and not len(values_of(x))


def blank_like(blank: Operand, values: Array, depth: int) -> Operand:
    """Lists with no items, given the dtype and item shape of `values` and at least this depth."""
    return with_values(with_depth(blank, max(depth, lod_of(blank).depth)), values[:0])


class _Reader:
    """Goes down the lists a level at a time, so that Cython can do each level in one call.

    `nodes` are the entries of all the lists on one level. `prefix` is the path of the outermost
    list within what the user gave, for messages.
    """

    def __init__(self, prefix: Path, dtype: Dtype | None, opens_arrays: bool) -> None:
        self.prefix = prefix
        self.dtype = dtype
        self.opens_arrays = opens_arrays
        self.levels: list[Segments] = []

    def read(self, nodes: list[Any], depth: int | None) -> Operand:
        if (numbers := self.numbers_in([nodes])) is not None:
            return self.as_asked(numbers[0])
        while nodes:
            if len(self.prefix) + len(self.levels) > _MAX_NESTING:
                raise _endless(self.path(0))
            if not isinstance(nodes[0], LISTS):
                return self.read_leaves(nodes, depth)
            if (numbers := self.numbers_in(nodes)) is not None:
                self.levels.append(Segments(numbers[1]))
                return with_levels(self.as_asked(numbers[0]), self.levels)
            children = _core.children_of(nodes)
            if children is None:
                return self.read_leaves(nodes, depth)
            nodes, offsets = children
            self.levels.append(Segments(offsets))
        return with_levels(np.empty(0, UNDECIDED), self.levels)

    def numbers_in(self, lists: list[Any]) -> tuple[HostArray, Integers] | None:
        """The values and offsets of lists that hold only ints, or only floats."""
        return _core.numbers_in(lists) if self.dtype is None or self.dtype.kind != "O" else None

    def as_asked(self, values: Array) -> Array:
        """The items of the last level, with the dtype that was asked for."""
        own = dtype_of(values)  # which refuses one that we cannot hold
        if self.dtype is None or self.dtype == own:
            return values
        return cast(values, self.dtype, self.place())

    def read_leaves(self, nodes: list[Any], depth: int | None) -> Operand:
        """A level that is not all lists: it has scalars, or else arrays and tensors."""
        remaining = None if depth is None else depth - len(self.levels)
        if (remaining is None or remaining <= 1) and (level := _core.level_of_alike(nodes)):
            self.levels.append(level)
            return with_levels(self.as_asked(backend_of(nodes[0]).concatenate(nodes)), self.levels)
        kinds = set(map(type, nodes))
        if not any(map(_may_have_items, kinds)):
            return with_levels(array_of(nodes, self.dtype, self.place()), self.levels)
        is_sequence = [
            isinstance(n, list | tuple | range) or bool(getattr(n, "shape", ())) for n in nodes
        ]
        if not any(is_sequence):
            return with_levels(self.read_scalars(nodes), self.levels)
        if not all(is_sequence):
            raise self.uneven(is_sequence.index(not is_sequence[0]), 0)
        are_arrays = kinds == {np.ndarray}
        if not are_arrays:
            nodes = [
                n if isinstance(n, list | tuple | BaseTensor) else self.array(i, n)
                for i, n in enumerate(nodes)
            ]
        if self.opens_arrays and any(map(is_list_in_array, nodes)):
            # `datasets` gives a sample that happens to be rectangular as one array of numbers.
            return self.read([list(n) if type(n) is np.ndarray else n for n in nodes], depth)
        if are_arrays and (remaining is None or remaining <= 1):
            self.levels.append(level_from_lengths(np.fromiter(map(len, nodes), np.int64)))
            return with_levels(self.join(nodes, self.levels[:-1]), self.levels)
        return self.stack(nodes, [self.read_part(i, n, remaining) for i, n in enumerate(nodes)])

    def read_scalars(self, nodes: list[Any]) -> Array:
        """Scalars among which are arrays with no axes."""
        like = next((n for n in nodes if is_array(n) and not isinstance(n, np.ndarray)), None)
        if like is not None:
            rows = [n[None] if is_array(n) else self.beside(np.array([n]), like) for n in nodes]
            return self.join(rows, self.levels)
        scalars = [self.array(i, n)[()] if _has_axes(type(n)) else n for i, n in enumerate(nodes)]
        return array_of(scalars, self.dtype, self.place())

    def read_part(self, index: int, node: Any, depth: int | None) -> Operand:
        """What is within one sequence. `depth` counts that sequence's level too."""
        part, within = node, None if depth is None else max(depth - 1, 0)
        if isinstance(node, LISTS):
            part = _Reader(self.path(index), self.dtype, self.opens_arrays).read(list(node), within)
        values = values_of(part)
        # One that is too shallow is left as it is, for `stack` or the caller to report.
        if within is None or (within >= lod_of(part).depth + values.ndim and len(values)):
            return part
        return with_depth(part, within)

    def beside(self, values: Array, like: Array) -> Array:
        """Values from lists, moved to where `like` is. A dtype that was asked for stays."""
        if self.dtype is None or not isinstance(values, np.ndarray):
            return move_beside(values, like)
        return backend_of(like).from_host(values, like)

    def array(self, index: int, node: Any) -> Array:
        return as_array(node, f"the entry at {self.place()(index)}")

    def stack(self, nodes: list[Any], parts: list[Operand]) -> Operand:
        """Makes the part that was read from each node one sequence of a new level."""
        blanks = [is_blank(p) and not is_array(n) for n, p in zip(nodes, parts, strict=True)]
        like = values_of(next(node for node in nodes if not isinstance(node, LISTS)))
        for index, part in enumerate(parts):
            if isinstance(nodes[index], LISTS) and not blanks[index]:
                parts[index] = with_values(part, self.beside(values_of(part), like))
        deepest = max(range(len(parts)), key=lambda i: lod_of(parts[i]).depth)
        model = deepest if all(blanks) else blanks.index(False)
        depth, above = lod_of(parts[model]).depth, self.levels[:]
        for index in np.flatnonzero(blanks).tolist():
            parts[index] = blank_like(parts[index], values_of(parts[model]), depth)
        lods = list(map(lod_of, parts))
        for index, lod in enumerate(lods):
            if lod.depth != depth:
                raise self.uneven(index, model)
        self.levels.append(level_from_lengths(np.fromiter(map(len, parts), np.int64)))
        self.levels += append_levels(list(map(levels_of, lods)))
        values = self.join(list(map(values_of, parts)), above)
        names = next((lod.names for lod in lods if any(lod.names)), ())
        return with_levels(values, self.levels, (None,) * (len(above) + 1) + names)

    def join(self, arrays: list[Array], above: list[Segments]) -> Array:
        """Concatenates the values of the children of the levels `above`."""
        backend = backend_of(*arrays)
        # An empty `np.array([])` is float64 and one-dimensional by accident, so it has no say.
        deciding = [i for i, array in enumerate(arrays) if len(array) or array.ndim > 1]
        deciding = deciding or [deciding_index(arrays)]
        item_shape = arrays[deciding[0]].shape[1:]
        for index in deciding:
            if arrays[index].shape[1:] != item_shape:
                here, first = (self.place(above)(i) for i in (index, deciding[0]))
                reason = (
                    f"the items at {here} have shape {arrays[index].shape[1:]}, "
                    f"but those at {first} have shape {item_shape}"
                )
                raise lod_error(len(above), index, reason)
        filled = [i for i in deciding if 0 not in arrays[i].shape] or deciding[:1]
        dtype = self.dtype
        if dtype is None:
            samples = [_sample(arrays[i]) for i in filled]
            dtype = common_dtype(samples, lambda i: self.place(above)(filled[i]))
        with backend.using(arrays[0]):
            return _concatenate_as(backend, [arrays[i] for i in deciding], dtype, self.place())

    def path(self, index: int) -> Path:
        return self.prefix + path_of(index, self.levels)

    def place(self, levels: list[Segments] | None = None) -> Place:
        above = self.levels if levels is None else levels
        return lambda index: brackets(self.prefix + path_of(index, above))

    def uneven(self, index: int, other: int) -> LoDError:
        reason = (
            f"the entries at {self.place()(other)} and {self.place()(index)} are nested to "
            "different depths; every item must be equally deep"
        )
        return lod_error(len(self.prefix) + len(self.levels), index, reason)


def _concatenate_as(backend: Backend, arrays: list[Array], dtype: Dtype, place: Place) -> Array:
    """Checking a cast has a fixed cost, so all the arrays of one dtype are cast together."""
    groups = defaultdict(list)
    for index, array in enumerate(arrays):
        groups[array.dtype].append(index)
    if len(groups) == 1:
        joined = backend.concatenate(arrays)
        return joined if backend.dtype_of(joined) == dtype else cast(joined, dtype, place)

    rows = level_from_lengths(np.fromiter(map(len, arrays), np.int64))
    places = [_place_in(group, rows, place) for group in groups.values()]
    parts = [
        _concatenate_as(backend, [arrays[i] for i in group], dtype, at)
        for group, at in zip(groups.values(), places, strict=True)
    ]
    backend = backend_of(*parts)  # casting to objects brings them to the host
    if isinstance(parts[0], np.ndarray):  # `str` or "M8" leaves each its own width or unit
        widest = np.result_type(*parts)
        parts = [cast(part, widest, at) for part, at in zip(parts, places, strict=True)]
    order = np.concatenate(list(groups.values()))
    starts = level_from_lengths(rows.lengths[order]).offsets[order.argsort()]
    return backend.ranges_at(backend.concatenate(parts), starts, rows)


def _place_in(group: list[int], rows: Segments, place: Place) -> Place:
    """`place`, for an index that counts only the rows of the sequences in `group`."""
    picked = level_from_lengths(rows.lengths[group])
    return lambda index: place(range_indices(rows.offsets[group], picked)[index])


def _sample(array: Array) -> HostArray:
    """A host array that can speak for this one's dtype."""
    return array if isinstance(array, np.ndarray) else np.zeros(1, dtype_of(array))


@lru_cache(maxsize=64)
def _may_have_items(kind: type) -> bool:
    return issubclass(kind, LISTS) or _has_axes(kind)


def _has_axes(kind: type) -> bool:
    return kind is range or (hasattr(kind, "__array__") and not issubclass(kind, np.generic))


def _endless(path: Path) -> LoDError:
    reason = (
        f"the lists at {brackets(path[:4])}... are nested more than "
        f"{counted(_MAX_NESTING, 'level')} deep; does one contain itself?"
    )
    return lod_error(0, path[0], reason)
