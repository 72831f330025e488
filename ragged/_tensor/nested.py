"""Reads nested lists, of scalars, arrays or tensors, into flat values and levels of offsets."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from ragged import _core
from ragged._backend import as_array, backend_of, dtype_of, is_array, move_beside
from ragged._backend.dtypes import OBJECT
from ragged._convert.casting import Place, array_of, cast, common_dtype
from ragged._convert.no_items import UNDECIDED, deciding_index, is_undecided
from ragged._core import Segments, is_list_in_array
from ragged._errors import LoDError, Problem, brackets, counted
from ragged._lod import LoD, levels_of, trusted_lod
from ragged._lod.parsing import check_depth, check_names
from ragged._lod.segments import (
    Levels,
    append_levels,
    level_from_lengths,
    path_of,
    range_indices,
    uniform,
)
from ragged._types import Array, Dtype, HostArray, Names, NamesLike, Nested, Path

# Levels and item axes together. NumPy has no more axes than this.
_MAX_NESTING = 64


class Flat(NamedTuple):
    """Values and their levels. With no levels it is a plain array."""

    values: Array
    levels: Levels
    # Those of the outer levels, as far as tensors within the lists had any.
    names: Names = ()
    # True of lists with no items, whose dtype, item shape and depth are a guess.
    is_blank: bool = False

    def lod(self, names: NamesLike = None) -> LoD:
        depth = len(self.levels)
        check_depth(depth)
        if names is None:
            names = (self.names + (None,) * depth)[:depth]
        return trusted_lod(self.levels, check_names(names, depth))


def flatten_lists(nested: Nested, dtype: Dtype | None = None, depth: int | None = None) -> Flat:
    """Lists and arrays within an object array are levels, unless `dtype` asks for objects."""
    flat = _read(nested, dtype, depth, opens_arrays=dtype is None or dtype.kind != "O")
    return flat if depth is None else with_depth(flat, depth)


def structure_of_lists(nested: Nested) -> Flat:
    """The levels that `flatten_lists` finds. The items are left as objects, so none is refused."""
    return _read(nested, OBJECT, None, opens_arrays=True)


def _read(nested: Nested, dtype: Dtype | None, depth: int | None, opens_arrays: bool) -> Flat:
    too_deep = _core.path_deeper_than(nested, _MAX_NESTING)
    if too_deep is not None:
        raise _endless(too_deep)
    return _Reader((), dtype, opens_arrays).read(list(nested), depth)


def with_depth(flat: Flat, depth: int) -> Flat:
    """Turns inner levels into item axes, or item axes into levels."""
    values, levels = flat.values, flat.levels
    while len(levels) > depth:
        *outer, last = levels
        if last.shortest != last.longest:
            index = int(np.argmax(last.lengths != last.lengths[0]))
            here, first = (brackets(path_of(i, outer)) for i in (index, 0))
            reason = (
                f"the list at {here} has length {last.lengths[index]} and that at {first} has "
                f"{last.lengths[0]}, but here they must form a rectangular array"
            )
            raise LoDError(reason, [Problem(len(outer), index, reason)])
        values, levels = values.reshape(last.count, last.longest, *values.shape[1:]), tuple(outer)
    while len(levels) < depth:
        if values.ndim > 1:
            count, length, *item_shape = values.shape
            values = values.reshape(count * length, *item_shape)
        elif len(values) == 0:
            count = length = 0
        else:
            reason = f"depth={depth} was asked for, but the items are at depth {len(levels)}"
            raise LoDError(reason, [Problem(len(levels), 0, reason)])
        levels = (*levels, uniform(count, length))
    return flat._replace(values=values, levels=levels, is_blank=flat.is_blank and not len(values))


def blank_like(blank: Flat, values: Array, depth: int) -> Flat:
    """Lists with no items, given the dtype and item shape of `values` and at least this depth."""
    levels = with_depth(blank, max(depth, len(blank.levels))).levels
    return Flat(values[:0], levels, blank.names)


class _Reader:
    """Goes down the lists a level at a time, so that Cython can do each level in one call."""

    def __init__(self, prefix: Path, dtype: Dtype | None, opens_arrays: bool) -> None:
        self.prefix = prefix
        self.dtype = dtype
        self.opens_arrays = opens_arrays
        self.levels: list[Segments] = []

    def read(self, nodes: list[Any], depth: int | None) -> Flat:
        dtype = self.dtype
        while nodes:
            if len(self.prefix) + len(self.levels) > _MAX_NESTING:
                raise _endless(self.path(0))
            numbers = _core.numbers_in(nodes) if dtype is None or dtype.kind != "O" else None
            if numbers is not None:
                values, offsets = numbers
                self.levels.append(Segments(offsets))
                return self.result(values if dtype is None else cast(values, dtype, self.place()))
            children = _core.children_of(nodes)
            if children is None:
                return self.read_leaves(nodes, depth)
            nodes, offsets = children
            self.levels.append(Segments(offsets))
        nothing = np.empty(0, UNDECIDED if dtype is None else dtype)
        return Flat(nothing, tuple(self.levels), is_blank=True)

    def read_leaves(self, nodes: list[Any], depth: int | None) -> Flat:
        kinds = set(map(type, nodes))
        if not any(issubclass(k, list | tuple) or _has_axes(k) for k in kinds):
            return self.result(array_of(nodes, self.dtype, self.place()))
        is_sequence = [
            isinstance(n, list | tuple | range) or bool(getattr(n, "shape", ())) for n in nodes
        ]
        like = next((n for n in nodes if is_array(n) and not isinstance(n, np.ndarray)), None)
        if not any(is_sequence) and like is not None:
            rows = [n[None] if is_array(n) else self.beside(np.array([n]), like) for n in nodes]
            return self.result(self.join(rows, self.levels))
        if not any(is_sequence):
            scalars = [
                self.array(i, n)[()] if _has_axes(type(n)) else n for i, n in enumerate(nodes)
            ]
            return self.result(array_of(scalars, self.dtype, self.place()))
        if not all(is_sequence):
            raise self.uneven(is_sequence.index(not is_sequence[0]), 0)
        if kinds != {np.ndarray}:
            nodes = [
                n if isinstance(n, list | tuple) or hasattr(n, "lod") else self.array(i, n)
                for i, n in enumerate(nodes)
            ]
        if self.opens_arrays and any(map(is_list_in_array, nodes)):
            # `datasets` gives a sample that happens to be rectangular as one array of numbers.
            return self.read([list(n) if type(n) is np.ndarray else n for n in nodes], depth)
        remaining = None if depth is None else depth - len(self.levels)
        if kinds == {np.ndarray} and (remaining is None or remaining <= 1):
            self.levels.append(level_from_lengths(np.fromiter(map(len, nodes), np.int64)))
            return self.result(self.join(nodes, self.levels[:-1]))
        parts = [self.read_part(i, node, remaining) for i, node in enumerate(nodes)]
        are_lists = [isinstance(node, list | tuple) for node in nodes]
        like = parts[are_lists.index(False)].values
        for index in np.flatnonzero(are_lists):
            parts[index] = parts[index]._replace(values=self.beside(parts[index].values, like))
        return self.stack(parts)

    def read_part(self, index: int, node: Any, depth: int | None) -> Flat:
        """What is within one sequence. `depth` counts that sequence's level too."""
        within = None if depth is None else max(depth - 1, 0)
        if isinstance(node, list | tuple):
            part = _Reader(self.path(index), self.dtype, self.opens_arrays).read(list(node), within)
        elif hasattr(node, "lod"):
            part = Flat(node.values, levels_of(node.lod), node.lod.names, is_undecided(node.values))
        else:
            part = Flat(node, ())
        deepest = len(part.levels) + part.values.ndim - 1
        return (
            part
            if within is None or (within > deepest and len(part.values))
            else with_depth(part, within)
        )

    def beside(self, values: Array, like: Array) -> Array:
        if self.dtype is None or not isinstance(values, np.ndarray):
            return move_beside(values, like)
        return backend_of(like).from_host(values, like)

    def array(self, index: int, node: Any) -> Array:
        return as_array(node, f"the entry at {self.place()(index)}")

    def stack(self, parts: list[Flat]) -> Flat:
        """Makes each part one sequence of a new level."""
        deepest = max(range(len(parts)), key=lambda i: len(parts[i].levels))
        model = next((i for i, part in enumerate(parts) if not part.is_blank), deepest)
        depth = len(parts[model].levels)
        parts = [blank_like(p, parts[model].values, depth) if p.is_blank else p for p in parts]
        for index, part in enumerate(parts):
            if len(part.levels) != depth:
                raise self.uneven(index, model)
        above = self.levels[:]
        sizes = [part.levels[0].count if depth else len(part.values) for part in parts]
        self.levels.append(level_from_lengths(np.array(sizes)))
        self.levels += append_levels([part.levels for part in parts])
        values = self.join([part.values for part in parts], above)
        names = next((part.names for part in parts if any(part.names)), ())
        return Flat(values, tuple(self.levels), (None,) * (len(above) + 1) + names)

    def join(self, arrays: list[Array], above: list[Segments]) -> Array:
        """Concatenates the values of the children of the levels `above`."""
        backend = backend_of(*arrays)
        # An empty `np.array([])` is float64 and one-dimensional by accident.
        telling = [i for i, array in enumerate(arrays) if len(array) or array.ndim > 1]
        telling = telling or [deciding_index(arrays)]
        item_shape = arrays[telling[0]].shape[1:]
        for index in telling:
            if arrays[index].shape[1:] != item_shape:
                here, first = (self.place(above)(i) for i in (index, telling[0]))
                reason = (
                    f"the items at {here} have shape {arrays[index].shape[1:]}, "
                    f"but those at {first} have shape {item_shape}"
                )
                raise LoDError(reason, [Problem(len(above), index, reason)])
        filled = [i for i in telling if 0 not in arrays[i].shape] or telling[:1]
        dtype = self.dtype
        if dtype is None:
            dtype = common_dtype(
                [_sample(arrays[i]) for i in filled], lambda i: self.place(above)(filled[i])
            )
        with backend.using(arrays[0]):
            return _concatenate_as([arrays[i] for i in telling], dtype, self.place())

    def result(self, values: Array) -> Flat:
        return Flat(values, tuple(self.levels))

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
        return LoDError(reason, [Problem(len(self.prefix) + len(self.levels), index, reason)])


def _concatenate_as(arrays: list[Array], dtype: Dtype, place: Place) -> Array:
    """Checking a cast has a fixed cost, so all the arrays of one dtype are cast together."""
    backend = backend_of(*arrays)
    groups = defaultdict(list)
    for index, array in enumerate(arrays):
        groups[array.dtype].append(index)
    if len(groups) == 1:
        joined = backend.concatenate(arrays)
        return joined if dtype_of(joined) == dtype else cast(joined, dtype, place)

    rows = level_from_lengths(np.fromiter(map(len, arrays), np.int64))
    places = [_place_in(group, rows, place) for group in groups.values()]
    parts = [
        _concatenate_as([arrays[i] for i in group], dtype, at)
        for group, at in zip(groups.values(), places, strict=True)
    ]
    backend = backend_of(*parts)
    if isinstance(parts[0], np.ndarray):  # `str` or "M8" leaves each its own width or unit
        widest = np.result_type(*parts)
        parts = [cast(part, widest, at) for part, at in zip(parts, places, strict=True)]
    order = np.concatenate(list(groups.values()))
    starts = level_from_lengths(rows.lengths[order]).offsets[order.argsort()]
    grouped = backend.concatenate(parts)
    return backend.take_ranges(grouped, backend.from_host(starts, grouped), rows)


def _place_in(group: list[int], rows: Segments, place: Place) -> Place:
    """`place`, for an index that counts only the rows of the sequences in `group`."""
    picked = level_from_lengths(rows.lengths[group])
    return lambda index: place(range_indices(rows.offsets[group], picked)[index])


def _sample(array: Array) -> HostArray:
    """A host array that can speak for this one's dtype."""
    return array if isinstance(array, np.ndarray) else np.zeros(1, dtype_of(array))


def _has_axes(kind: type) -> bool:
    return kind is range or (hasattr(kind, "__array__") and not issubclass(kind, np.generic))


def _endless(path: Path) -> LoDError:
    reason = (
        f"the lists at {brackets(path[:4])}... are nested more than "
        f"{counted(_MAX_NESTING, 'level')} deep; does one contain itself?"
    )
    return LoDError(reason, [Problem(0, path[0], reason)])
