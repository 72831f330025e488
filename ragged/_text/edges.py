"""Cuts items off the ends of sequences, and adds special ones there."""

from typing import Any

import numpy as np

from ragged._arguments import as_integer, check_side
from ragged._backend import backend_of
from ragged._convert.fills import fill_row
from ragged._errors import RaggedError
from ragged._lod import LoD, in_items, level_index, levels_of, trusted_lod
from ragged._lod.segments import Segments, level_from_lengths, uniform
from ragged._ops.combine import concat
from ragged._ops.operands import TensorLike, as_tensor
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import Integers, Level, Side


def truncate(
    x: TensorLike, max_items: int, level: Level = 0, *, side: Side = "right", whole: bool = False
) -> RaggedTensor:
    """Keeps at most `max_items` items under each sequence at `level`, removing them from `side`.

    Children that are cut away disappear. With `whole`, no innermost sequence (a word) is cut in
    two, even if that leaves nothing.

    >>> pieces = rg.tensor([[["a"], ["play", "##ing"], ["b"]]])
    >>> rg.truncate(pieces, 2).tolist()
    [[['a'], ['play']]]
    >>> rg.truncate(pieces, 2, whole=True).tolist()
    [[['a']]]
    """
    x = as_tensor(x)
    lod, level = x.lod, level_index(x.lod, level)
    check_side(side)
    limit = min(as_integer(max_items, "max_items", minimum=0), lod.num_items)
    begins, ends = lod.item_offsets(level)[:-1], lod.item_offsets(level)[1:]
    if side == "right":
        ends = np.minimum(ends, begins + limit)
    else:
        begins = np.maximum(begins, ends - limit)
    if whole:
        breaks = word_breaks(lod, level)
        begins = breaks[breaks.searchsorted(begins)]
        ends = breaks[breaks.searchsorted(ends, "right") - 1]
    values = backend_of(x.values).ranges_at(x.values, begins, level_from_lengths(ends - begins))
    levels = (*levels_of(lod)[:level], *_clipped_levels(lod, level, begins, ends))
    return trusted_tensor(values, trusted_lod(levels, lod.names))


def word_breaks(lod: LoD, level: int) -> Integers:
    """The items at which a sequence at `level` may be cut, if words are to stay whole."""
    if level == lod.depth - 1:
        raise RaggedError(
            "whole=True keeps the innermost sequences whole, so it needs a level above them"
        )
    return lod.offsets()


def _clipped_levels(lod: LoD, level: int, begins: Integers, ends: Integers) -> list[Segments]:
    """The levels from `level` down, with just what lies between each sequence's begin and end."""
    levels, is_kept = [], np.ones(len(begins), bool)
    for depth in range(level, lod.depth - 1):
        parents, offsets = levels_of(lod)[depth], lod.item_offsets(depth + 1)
        low, high = begins.repeat(parents.lengths), ends.repeat(parents.lengths)
        begins, ends = np.maximum(offsets[:-1], low), np.minimum(offsets[1:], high)
        # A child that was empty to begin with stays if it is within reach.
        stays = np.where(offsets[:-1] == offsets[1:], begins == ends, begins < ends)
        stays &= is_kept.repeat(parents.lengths)
        counts = np.diff(np.append(0, stays.cumsum())[parents.offsets])
        levels.append(level_from_lengths(counts[is_kept]))
        is_kept = stays
    return [*levels, level_from_lengths((ends - begins)[is_kept])]


def wrap(x: TensorLike, start: Any = None, end: Any = None, level: Level = 0) -> RaggedTensor:
    """Adds special items around each sequence at `level`, and dissolves the levels below it.

    >>> rg.wrap([[[7], [8, 9]], []], 101, 102).tolist()
    [[101, 7, 8, 9, 102], [101, 102]]
    """
    x = as_tensor(x, fills=[start, end])
    level, values = level_index(x.lod, level), x.values
    above, names, backend = levels_of(x.lod)[:level], x.lod.names[: level + 1], backend_of(values)
    ones = trusted_lod((*above, uniform(x.lod.count(level), 1)), names)

    def special(value: Any, name: str) -> list[RaggedTensor]:
        if value is None:
            return []
        row = fill_row(backend, value, backend.dtype_of(values), values, name)
        return [trusted_tensor(backend.repeat(row, uniform(1, ones.num_items)), ones)]

    flat = trusted_tensor(values, trusted_lod((*above, in_items(x.lod, level)), names))
    return concat([*special(start, "start"), flat, *special(end, "end")], level)
