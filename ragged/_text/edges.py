"""`truncate` and `wrap`: cuts items off the ends of sequences, or adds special ones there."""

from typing import Any

import numpy as np

from ragged._arguments import check_side
from ragged._backend import Backend, backend_of
from ragged._convert.fills import fill_row
from ragged._core import balanced_lengths, even_level, item_shape_of, sliced_level, summed_level
from ragged._errors import RaggedError
from ragged._lod import LoD, in_items, level_index, levels_of, trusted_lod
from ragged._lod.segments import Segments, level_from_lengths
from ragged._ops.operands import SizesLike, TensorLike, as_tensor
from ragged._tensor.base import parts_of
from ragged._tensor.sizes import read_sizes
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import Array, Integers, Level, Side


def truncate(
    x: TensorLike,
    max_items: SizesLike,
    level: Level = 0,
    *,
    side: Side = "right",
    whole: bool = False,
    balance: bool = False,
) -> RaggedTensor:
    """Keeps at most `max_items` items under each sequence at `level`, removing them from `side`.

    `max_items` may be an array with one for each sequence. Children that are cut away disappear.
    With `whole`, no innermost sequence (a word) is cut in two, even if that leaves nothing.

    >>> pieces = rg.tensor([[["a"], ["play", "##ing"], ["b"]]])
    >>> rg.truncate(pieces, 2).tolist()
    [[['a'], ['play']]]
    >>> rg.truncate(pieces, 2, whole=True).tolist()
    [[['a']]]

    With `balance`, the longest child loses an item first, or in a tie the later one, and every
    child stays.

    >>> rg.truncate([[[1, 2, 3, 4, 5], [6, 7, 8]]], 4, balance=True).tolist()
    [[[1, 2], [6, 7]]]
    """
    values, lod = parts_of(as_tensor(x))
    level, levels = level_index(lod, level), levels_of(lod)
    check_side(side)
    limit = read_sizes(max_items, "max_items", lod, level, minimum=0)
    if balance:
        if level == len(levels) - 1:
            raise RaggedError(
                "balance=True shares the items among child sequences, so it needs a level above "
                "them; ragged.stack([a, b]) makes one of two tensors"
            )
        limit, level = balanced_lengths(levels[level], in_items(lod, level + 1), limit), level + 1
    segments = in_items(lod, level)
    # `[-0:]` would keep all, so with a limit of 0 the slice starts past every end.
    part = slice((limit == 0) * lod.num_items - limit, None) if side == "left" else slice(limit)
    begins, kept, _ = sliced_level(segments, part)
    if whole or level < len(levels) - 1:
        ends = begins + kept.lengths
        if whole:
            check_has_words(lod, level)
            breaks = lod.offsets()
            begins = breaks[breaks.searchsorted(begins)]
            ends = breaks[breaks.searchsorted(ends, "right") - 1]
            kept = level_from_lengths(ends - begins)
        levels = (*levels[:level], *_clipped_levels(lod, level, begins, ends))
    else:
        levels = (*levels[:level], kept)
    values = backend_of(values).ranges_at(values, begins, kept)
    return trusted_tensor(values, trusted_lod(levels, lod.names))


def check_has_words(lod: LoD, level: int) -> None:
    if level == lod.depth - 1:
        raise RaggedError(
            "whole=True keeps the innermost sequences whole, so it needs a level above them"
        )


def _clipped_levels(lod: LoD, level: int, begins: Integers, ends: Integers) -> list[Segments]:
    """The levels from `level` down, with just what lies between each sequence's begin and end."""
    levels, is_kept = [], np.ones(len(begins), bool)
    for depth in range(level, lod.depth - 1):
        parents, offsets = levels_of(lod)[depth], lod.item_offsets(depth + 1)
        low, high = begins.repeat(parents.lengths), ends.repeat(parents.lengths)
        begins, ends = np.maximum(offsets[:-1], low), np.minimum(offsets[1:], high)
        # A child that was already empty is kept if it lies within the kept range, or at its edge.
        stays = np.where(offsets[:-1] == offsets[1:], begins == ends, begins < ends)
        stays &= is_kept.repeat(parents.lengths)
        counts = np.diff(np.append(0, stays.cumsum())[parents.offsets])
        levels.append(level_from_lengths(counts[is_kept]))
        is_kept = stays
    return [*levels, level_from_lengths((ends - begins)[is_kept])]


def wrap(x: TensorLike, start: Any = None, end: Any = None, level: Level = 0) -> RaggedTensor:
    """Adds special items around each sequence at `level`, and flattens the levels below it.

    >>> rg.wrap([[[7], [8, 9]], []], 101, 102).tolist()
    [[101, 7, 8, 9, 102], [101, 102]]
    """
    values, lod = parts_of(as_tensor(x, "x", (start, end)))
    level = level_index(lod, level)
    segments = in_items(lod, level)
    added = even_level(segments.count, (start is not None) + (end is not None))
    wrapped = summed_level([segments, added])
    values = backend_of(values).in_one_step(_wrapped, values, segments, wrapped, start, end)
    levels = (*levels_of(lod)[:level], wrapped)
    return trusted_tensor(values, trusted_lod(levels, lod.names[: level + 1]))


def _wrapped(
    backend: Backend, values: Array, segments: Segments, wrapped: Segments, start: Any, end: Any
) -> Array:
    dtype, offsets = backend.dtype_of(values), backend.offsets(wrapped, values)
    out, starts = backend.empty((wrapped.total, *item_shape_of(values)), values), offsets[:-1]
    if start is not None:
        out = backend.put_row(out, starts, fill_row(backend, start, dtype, values, "start"))
        starts = starts + 1
    if end is not None:
        out = backend.put_row(out, offsets[1:] - 1, fill_row(backend, end, dtype, values, "end"))
    return backend.put_ranges(out, starts, values, segments)
