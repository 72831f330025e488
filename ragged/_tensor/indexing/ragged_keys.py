"""`x[key]` for a ragged key: a filter, or a gather within each sequence."""

from contextlib import suppress

import numpy as np

from ragged._backend import CPU, Backend
from ragged._backend.dtypes import INT64
from ragged._lod import LoD, describe_at, innermost, levels_of, named_after, trusted_lod
from ragged._lod.alignment import check_levels
from ragged._lod.segments import Segments, level_from_lengths, path_of
from ragged._tensor.base import BaseTensor
from ragged._tensor.indexing.selection import gather
from ragged._types import Array


def index_by_tensor(backend: Backend, x: BaseTensor, key: BaseTensor) -> tuple[Array, LoD]:
    """A key of depth d selects among the children of level d - 1."""
    picks, depth = key.values, key.depth
    if backend.dtype_of(picks).kind not in "biu":
        if len(picks):
            raise TypeError(f"a ragged index must hold integers or bools, not {picks.dtype}")
        picks = backend.astype(picks, INT64)
    if depth > x.depth:
        raise IndexError(f"an index of depth {depth} is too deep for a depth of {x.depth}")
    if picks.ndim > 1:
        raise IndexError(f"a ragged index must have scalar items, not shape {picks.shape[1:]}")
    is_mask = backend.dtype_of(picks).kind == "b"
    check_levels(x.lod, key.lod, ("x", "the index"), depth if is_mask else depth - 1)

    values, level, below = x.values, innermost(key.lod), levels_of(x.lod)[depth:]
    if is_mask:
        level = level_from_lengths(backend.to_host(backend.reduce("sum", picks, level, INT64)))
    if is_mask and not below:
        values = backend.compress(values, picks, level.total)
    elif is_mask:
        values, below = gather(backend, values, below, np.flatnonzero(backend.to_host(picks)))
    elif not below:
        values = _take_within(backend, values, x.lod, depth - 1, picks, level)
    else:
        children = np.arange(below[0].count, dtype=np.int64)
        children = _take_within(CPU, children, x.lod, depth - 1, backend.to_host(picks), level)
        values, below = gather(backend, values, below, children)
    lod = trusted_lod((*levels_of(x.lod)[: depth - 1], level, *below), x.lod.names)
    return values, named_after(lod, lod, key.lod)


def _take_within(
    backend: Backend, values: Array, lod: LoD, level: int, positions: Array, wanted: Segments
) -> Array:
    """The primitive of that name, with an error that says which position is out of range."""
    # Converting a huge unsigned position must not make it count from the end.
    safe = backend.astype(positions, INT64)
    if backend.dtype_of(positions).kind != "u" or not (safe < 0).any():
        with suppress(IndexError):  # which is raised again below, with its place
            return backend.take_within(values, levels_of(lod)[level], safe, wanted)
    positions, lengths = backend.to_host(positions), lod.lengths(level).repeat(wanted.lengths)
    first = int(np.argmax((positions >= lengths) | (positions < -lengths)))
    sequence = path_of(first, [wanted])[0]
    raise IndexError(
        f"index {positions[first]} is out of range for {describe_at(lod, level, sequence)}, "
        f"which has length {lengths[first]}"
    )
