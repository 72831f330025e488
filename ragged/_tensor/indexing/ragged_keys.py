"""`x[key]` for a ragged key: a filter, or a gather within each sequence."""

from contextlib import suppress

import numpy as np

from ragged._backend import astype, backend_of, dtype_of, to_host
from ragged._backend.dtypes import INT64
from ragged._core import Segments
from ragged._lod import LoD, describe_at, innermost, levels_of, named_after, trusted_lod
from ragged._lod.alignment import check_levels
from ragged._lod.segments import level_from_lengths, path_of
from ragged._tensor.base import Parts
from ragged._tensor.indexing.selection import gather
from ragged._types import Array


def index_by_tensor(x: Parts, key: Parts) -> tuple[Array, LoD]:
    """A key of depth d selects among the children of level d - 1."""
    if not len(key.values) and dtype_of(key.values).kind not in "biu":
        key = Parts(astype(key.values, INT64), key.lod)
    depth, kind = key.lod.depth, dtype_of(key.values).kind
    if kind not in "biu":
        raise TypeError(f"a ragged index must hold integers or bools, not {key.values.dtype}")
    if depth > x.lod.depth:
        raise IndexError(f"an index of depth {depth} is too deep for a depth of {x.lod.depth}")
    if key.values.ndim > 1:
        raise IndexError(f"a ragged index must have scalar items, not shape {key.values.shape[1:]}")
    check_levels(x.lod, key.lod, ("x", "the index"), depth if kind == "b" else depth - 1)

    backend = backend_of(x.values, key.values)
    level, below = innermost(key.lod), levels_of(x.lod)[depth:]
    if kind == "b":
        level = level_from_lengths(to_host(backend.reduce("sum", key.values, level, INT64)))
    if kind == "b" and not below:
        values = backend.compress(x.values, key.values, level.total)
    elif kind == "b":
        values, below = gather(x.values, below, np.flatnonzero(to_host(key.values)))
    elif not below:
        values = _take_within(x.values, x.lod, depth - 1, key.values, level)
    else:
        children = np.arange(below[0].count, dtype=np.int64)
        children = _take_within(children, x.lod, depth - 1, to_host(key.values), level)
        values, below = gather(x.values, below, children)
    lod = trusted_lod((*levels_of(x.lod)[: depth - 1], level, *below), x.lod.names)
    return values, named_after(lod, lod, key.lod)


def _take_within(values: Array, lod: LoD, level: int, positions: Array, wanted: Segments) -> Array:
    # Converting a huge unsigned position must not make it count from the end.
    safe = astype(positions, INT64)
    is_huge = dtype_of(positions).kind == "u" and bool((safe < 0).any())
    if not is_huge:
        with suppress(IndexError):  # which is raised again below, with its place
            return backend_of(values).take_within(values, levels_of(lod)[level], safe, wanted)
    positions, lengths = to_host(positions), lod.lengths(level).repeat(wanted.lengths)
    first = int(np.argmax((positions >= lengths) | (positions < -lengths)))
    sequence = path_of(first, [wanted])[0]
    raise IndexError(
        f"index {positions[first]} is out of range for {describe_at(lod, level, sequence)}, "
        f"which has length {lengths[first]}"
    )
