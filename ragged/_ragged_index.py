"""`x[key]` for a ragged key: a filter, or a gather within each sequence."""

import numpy as np

from ragged import _segments
from ragged._alignment import check_levels
from ragged._backend import backend_of, to_host
from ragged._core import Segments
from ragged._dtypes import INT64, same_dtype
from ragged._errors import counted
from ragged._lod import LoD, trusted_lod
from ragged._parts import Parts
from ragged._selection import gather
from ragged._types import Array


def index_by_tensor(x: Parts, key: Parts) -> Parts:
    """A key of depth d selects among the children of level d - 1."""
    depth, kind = key.lod.depth, key.values.dtype.kind
    if kind not in "biu":
        raise TypeError(f"a ragged index must hold integers or bools, not {key.values.dtype}")
    if depth > x.lod.depth:
        raise IndexError(f"an index of depth {depth} is too deep for a depth of {x.lod.depth}")
    if key.values.ndim > 1:
        raise IndexError(f"a ragged index must have scalar items, not shape {key.values.shape[1:]}")
    check_levels(x.lod, key.lod, ("x", "the index"), depth if kind == "b" else depth - 1)

    backend = backend_of(x.values, key.values)
    level, below = key.lod._levels[-1], x.lod._levels[depth:]
    if kind == "b":
        level = _segments.from_lengths(to_host(backend.reduce("sum", key.values, level, INT64)))
    if kind == "b" and not below:
        values = backend.compress(x.values, key.values, level.total)
    elif kind == "b":
        values, below = gather(x.values, below, np.flatnonzero(to_host(key.values)))
    elif not below:
        values = backend.take(x.values, _flat_indices(x.lod, key.values, level, depth - 1))
    else:
        indices = _flat_indices(x.lod, to_host(key.values), level, depth - 1)
        values, below = gather(x.values, below, indices)
    lod = trusted_lod((*x.lod._levels[: depth - 1], level, *below), x.lod.names)
    return Parts(values, lod._named_after(lod, key.lod))


def _flat_indices(lod: LoD, positions: Array, wanted: Segments, level: int) -> Array:
    backend, source = backend_of(positions), lod._levels[level]
    dtype = same_dtype(positions.dtype)
    lows, highs = (to_host(backend.reduce(f, positions, wanted, dtype)) for f in ("min", "max"))
    lengths, is_used = source.lengths, wanted.lengths > 0
    wrong = np.flatnonzero(is_used & ((highs >= lengths) | (lows < -lengths)))
    if len(wrong):
        first = wrong[0]
        raise IndexError(
            f"index {highs[first] if highs[first] >= lengths[first] else lows[first]} is out of "
            f"range for {lod._describe(level, first)}, which has length {lengths[first]} "
            f"({len(wrong)} of {counted(source.count, 'sequence')})"
        )
    offsets = backend.offsets(source, positions)
    indices = backend.repeat(offsets[:-1], wanted)
    indices += positions.astype(INT64, copy=False)
    if (is_used & (lows < 0)).any():
        indices += (positions < 0) * backend.repeat(offsets[1:] - offsets[:-1], wanted)
    return indices
