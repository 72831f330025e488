"""`x[key]` for a ragged key: a filter, or a gather within each sequence."""

import numpy as np

from ragged._backend import CPU, Backend, backend_of
from ragged._backend.dtypes import BOOL, INT64
from ragged._core import gather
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
from ragged._tensor.base import BaseTensor, parts_of, with_values
from ragged._types import Array


def index_by_tensor(values: Array, lod: LoD, key: BaseTensor) -> tuple[Array, LoD]:
    """A key of depth d selects among the children of level d - 1."""
    backend, picks, key_lod = _read(values, lod, key)
    levels, depth = levels_of(lod), key_lod.depth
    level, below = innermost(key_lod), levels[depth:]
    if backend.dtype_of(picks) == BOOL:
        values, kept = backend.in_one_step(_filtered, values, below, picks, level)
    elif not below:
        values = backend.in_one_step(_take_within, values, lod, depth - 1, picks, level)
        kept = (level,)
    else:
        children = np.arange(below[0].count, dtype=np.int64)
        children = _take_within(CPU, children, lod, depth - 1, backend.to_host(picks), level)
        values, below = gather(backend, values, below, children)
        kept = (level, *below)
    result = trusted_lod(levels[: depth - 1] + kept, lod.names)
    return values, named_after(result, result, key_lod)


def rows_by_tensor(values: Array, lod: LoD, key: BaseTensor) -> tuple[Array, LoD]:
    """The rows that `index_by_tensor` would take, as a mask or as host numbers, and its LoD."""
    backend, picks, key_lod = _read(values, lod, key)
    if backend.dtype_of(picks) == BOOL and key_lod.depth == lod.depth:
        return picks, with_innermost(lod, backend.kept_by(picks, innermost(lod)))
    on_host = with_values(key, backend.to_host(picks))
    return index_by_tensor(np.arange(len(values), dtype=np.int64), lod, on_host)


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


def _filtered(
    backend: Backend, values: Array, below: Levels, mask: Array, level: Segments
) -> tuple[Array, Levels]:
    """The children of `level` that `mask` keeps, and the levels from that one down."""
    level = backend.kept_by(mask, level)
    if not below:
        return backend.compress(values, mask, level.total), (level,)
    values, below = gather(backend, values, below, np.flatnonzero(backend.to_host(mask)))
    return values, (level, *below)


def _take_within(
    backend: Backend, values: Array, lod: LoD, level: int, positions: Array, wanted: Segments
) -> Array:
    """The primitive of that name, with an error that says which position is out of range."""
    # Converting a huge unsigned position must not make it count from the end.
    safe = backend.astype(positions, INT64)
    if backend.dtype_of(positions).kind != "u" or not (safe < 0).any():
        try:
            return backend.take_within(values, levels_of(lod)[level], safe, wanted)
        except IndexError:
            pass  # it is raised again below, with its place
    positions, lengths = backend.to_host(positions), lod.lengths(level).repeat(wanted.lengths)
    first = int(np.argmax((positions >= lengths) | (positions < -lengths)))
    sequence = path_of(first, [wanted])[0]
    raise IndexError(
        f"index {positions[first]} is out of range for {describe_at(lod, level, sequence)}, "
        f"which has length {lengths[first]}"
    )
