"""Arithmetic on single levels of offsets that are known to be valid."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from ragged import _core
from ragged._arguments import is_symbol
from ragged._core import Segments as Segments
from ragged._errors import LoDError
from ragged._lod.traced import is_traced, tensor_of, traced_level, traced_uniform
from ragged._types import Integers, Path

Levels: TypeAlias = tuple[Segments, ...]


def level_from_lengths(lengths: Integers) -> Segments:
    """From lengths that are known not to be negative."""
    offsets = _core.accumulate(np.ascontiguousarray(lengths, np.int64))
    if offsets is None:
        raise LoDError("the result would have more items than int64 can count")
    return Segments(offsets)


def uniform(count: int, length: int) -> Segments:
    """`count` sequences that are equally long."""
    if is_symbol(count) or is_symbol(length):
        return traced_uniform(count, length)
    offsets = np.arange(count + 1, dtype=np.int64)
    offsets *= length
    return Segments(offsets)


def compose(outer: Segments, inner: Segments) -> Segments:
    """The sequences of `outer`, counted in the children of `inner`."""
    if is_traced(outer):
        return traced_level(tensor_of(inner)[tensor_of(outer)], inner.total)
    return Segments(inner.offsets.take(outer.offsets))


def append_levels(batches: list[Levels]) -> Levels:
    """The levels of several batches of equal depth, one batch after another."""
    if len(batches) == 1:
        return batches[0]
    return tuple(
        level_from_lengths(np.concatenate([level.lengths for level in versions]))
        for versions in zip(*batches, strict=True)
    )


def path_of(index: int, levels: Sequence[Segments]) -> Path:
    """The path of the child of the last of `levels` that has this flat index."""
    path = []
    for level in reversed(levels):
        offsets = level.offsets
        parent = int(offsets.searchsorted(index, side="right")) - 1
        path.append(int(index - offsets[parent]))
        index = parent
    return (int(index), *reversed(path))


def range_indices(starts: Integers, segments: Segments, step: int = 1) -> Integers:
    """`starts[s] + k * step` for each child k of each sequence s.

    With starts [10, 20] and lengths [3, 1], that is [10, 11, 12, 20].
    """
    indices = np.arange(segments.total, dtype=np.int64)
    indices -= _core.repeat(segments.offsets[:-1], segments)
    if step != 1:
        indices *= step
    indices += _core.repeat(starts, segments)
    return indices
