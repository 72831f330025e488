"""Arithmetic on levels that are known to be valid. Most is in `_native/lod/levels.pxi`."""

from collections.abc import Sequence
from typing import TypeAlias

from ragged._arguments import is_symbol
from ragged._core import Segments as Segments
from ragged._core import append_levels as append_levels
from ragged._core import even_level
from ragged._core import level_from_lengths as level_from_lengths
from ragged._core import range_indices as range_indices
from ragged._lod.traced import traced_uniform
from ragged._types import Path

Levels: TypeAlias = tuple[Segments, ...]


def uniform(count: int, length: int) -> Segments:
    """`count` sequences that are equally long."""
    if not type(count) is type(length) is int and (is_symbol(count) or is_symbol(length)):
        return traced_uniform(count, length)
    return even_level(count, length)


def path_of(index: int, levels: Sequence[Segments]) -> Path:
    """The path of the child of the last of `levels` that has this flat index."""
    path = []
    for level in reversed(levels):
        offsets = level.offsets
        parent = int(offsets.searchsorted(index, side="right")) - 1
        path.append(int(index - offsets[parent]))
        index = parent
    return (int(index), *reversed(path))
