"""`x[key]` for a ragged key: a filter, or a gather within each sequence."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ragged._backend import CPU, Backend, backend_of
from ragged._backend.dtypes import BOOL, INT64
from ragged._core import gather, range_indices, rows_within
from ragged._lod import (
    LoD,
    describe_at,
    innermost,
    levels_of,
    named_after,
    trusted_lod,
    with_innermost,
)
from ragged._lod.alignment import check_levels
from ragged._lod.segments import Levels, Segments, path_of
from ragged._tensor.base import BaseTensor, parts_of
from ragged._types import Array, Integers


class RowNumbers:
    """Stands in for a back end, so that following a key gives the numbers of the rows it reads.

    They are a `range` for as long as they can be, so that `x[i] = value` costs only that sequence.
    """

    def rows_at(self, rows: range | Integers, indices: Integers) -> Integers:
        if not isinstance(rows, range):
            return rows[indices]
        return indices + rows.start if rows.start else indices

    def ranges_at(self, rows: range | Integers, starts: Integers, *rest: Any) -> Integers:
        return self.rows_at(rows, range_indices(starts, *rest))


def index_by_tensor(values: Array, lod: LoD, key: BaseTensor) -> tuple[Array, LoD]:
    """A key of depth d selects among the children of level d - 1."""
    backend, picks, key_lod = _read(values, lod, key)
    level, below = innermost(key_lod), levels_of(lod)[key_lod.depth :]
    if below:
        children, level = _children(backend, picks, lod, key_lod)
        values, below = gather(backend, values, below, children)
    elif backend.dtype_of(picks) == BOOL:
        values, level = backend.in_one_step(_filtered, values, picks, level)
    else:
        values = backend.in_one_step(_take_within, values, picks, lod, key_lod)
    return values, _picked_lod(lod, key_lod, (level, *below))


def rows_by_tensor(values: Array, lod: LoD, key: BaseTensor) -> tuple[Array, LoD]:
    """The rows that `index_by_tensor` would take, as a mask or as host numbers, and its LoD."""
    backend, picks, key_lod = _read(values, lod, key)
    if backend.dtype_of(picks) == BOOL and key_lod.depth == lod.depth:
        return picks, with_innermost(lod, backend.kept_by(picks, innermost(lod)))
    children, level = _children(backend, picks, lod, key_lod)
    below = levels_of(lod)[key_lod.depth :]
    rows, below = gather(RowNumbers(), range(len(values)), below, children)
    return rows, _picked_lod(lod, key_lod, (level, *below))


def _picked_lod(lod: LoD, key_lod: LoD, kept: Levels) -> LoD:
    result = trusted_lod(levels_of(lod)[: key_lod.depth - 1] + kept, lod.names)
    return named_after(result, result, key_lod)


def _read(values: Array, lod: LoD, key: BaseTensor) -> tuple[Backend, Array, LoD]:
    picks, key_lod = parts_of(key)
    backend, depth = backend_of(values, picks), len(levels_of(key_lod))
    kind = backend.dtype_of(picks).kind
    if kind not in "biu":
        if len(picks):
            raise TypeError(f"a ragged index must hold integers or bools, not {picks.dtype}")
        picks = backend.astype(picks, INT64)
    if depth > len(levels_of(lod)):
        raise IndexError(f"an index of depth {depth} is too deep for a depth of {lod.depth}")
    if picks.ndim > 1:
        raise IndexError(f"a ragged index must have scalar items, not shape {picks.shape[1:]}")
    check_levels(lod, key_lod, ("x", "the index"), depth if kind == "b" else depth - 1)
    return backend, picks, key_lod


def _children(backend: Backend, picks: Array, lod: LoD, key_lod: LoD) -> tuple[Integers, Segments]:
    """The numbers of the children that a key picks, on the host, and the level that holds them."""
    on_host, level = backend.to_host(picks), innermost(key_lod)
    if on_host.dtype == BOOL:
        return np.flatnonzero(on_host), CPU.kept_by(on_host, level)
    return _within(CPU, rows_within, on_host, lod, key_lod), level


def _filtered(
    backend: Backend, values: Array, mask: Array, level: Segments
) -> tuple[Array, Segments]:
    level = backend.kept_by(mask, level)
    return backend.compress(values, mask, level.total), level


def _take_within(
    backend: Backend, values: Array, positions: Array, lod: LoD, key_lod: LoD
) -> Array:
    return _within(backend, partial(backend.take_within, values), positions, lod, key_lod)


def _within(
    backend: Backend, take: Callable[..., Array], positions: Array, lod: LoD, key_lod: LoD
) -> Array:
    """Calls `take` with positions in each sequence. The error says which one is out of range."""
    level, wanted = key_lod.depth - 1, innermost(key_lod)
    # Converting a huge unsigned position must not make it count from the end.
    safe = backend.astype(positions, INT64)
    if backend.dtype_of(positions).kind != "u" or not (safe < 0).any():
        try:
            return take(levels_of(lod)[level], safe, wanted)
        except IndexError:
            pass  # it is raised again below, with its place
    positions, lengths = backend.to_host(positions), lod.lengths(level).repeat(wanted.lengths)
    first = int(np.argmax((positions >= lengths) | (positions < -lengths)))
    sequence = path_of(first, [wanted])[0]
    raise IndexError(
        f"index {positions[first]} is out of range for {describe_at(lod, level, sequence)}, "
        f"which has length {lengths[first]}"
    )
