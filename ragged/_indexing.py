"""Indexing, as functions of values and a LoD."""

from ragged._core import Segments
from ragged._lod import LoD, trusted_lod
from ragged._types import Array


def sequence_at(values: Array, lod: LoD, index: int) -> tuple[Array, LoD | None]:
    start, stop = lod._levels[0].offsets[index : index + 2]
    levels = []
    for level in lod._levels[1:]:
        offsets = level.offsets[start : stop + 1]
        start, stop = offsets[0], offsets[-1]
        levels.append(Segments(offsets - start))
    return values[start:stop], trusted_lod(tuple(levels), lod.names[1:]) if levels else None
