"""Divides a level's sequences among the kernels, on the host. `plans.py` uploads the result.

compute.cu says what a pack and a piece are, and which lengths go to which kernel. A table of either
has a row for each, with the fields of `Piece` in arrays.cuh.
"""

from typing import NamedTuple

import numpy as np

from ragged import _core
from ragged._backend.cuda.limits import BLOCK_ITEMS, CHAIN, COLUMN_ITEMS, PACK_SEQUENCES
from ragged._lod.segments import Segments, level_from_lengths, range_indices
from ragged._types import Integers

_WARP_ITEMS = 32 * CHAIN  # the longest sequence that shares a block with others
_FAN_IN = 16  # the states that one thread merges
_NO_ROWS = np.empty((0, 4), np.int64)


class Bins(NamedTuple):
    """Wide items have only `too_long`, since their kernel finds the others from the offsets."""

    packs: Integers
    blocks: Integers  # the sequences that take a block each
    too_long: Integers  # for one piece


def piece_size(is_wide: bool) -> int:
    """Items are wide unless each is a single number."""
    return COLUMN_ITEMS if is_wide else BLOCK_ITEMS


def binned(segments: Segments, is_wide: bool) -> Bins:
    if not is_wide:
        return Bins(*_core.bin_by_length(segments, _WARP_ITEMS, BLOCK_ITEMS, PACK_SEQUENCES))
    if segments.longest <= COLUMN_ITEMS:
        return Bins(_NO_ROWS, _NO_ROWS, _NO_ROWS)
    return Bins(*_core.bin_by_length(segments, COLUMN_ITEMS, COLUMN_ITEMS, count=0))


def cut(wholes: Integers, size: int) -> tuple[Integers, list[Integers]]:
    """Their pieces, whose slot is the number of their whole, and how to merge those.

    That is with offsets that group the pieces, then those groups, down to one for each whole.
    """
    begins, ends, groups = _split(wholes[:, 0], wholes[:, 1], size)
    slots = _core.repeat(np.arange(len(wholes)), groups)
    merges = []
    while groups.longest > _FAN_IN:
        starts, stops, groups = _split(groups.offsets[:-1], groups.offsets[1:], _FAN_IN)
        merges.append(np.append(starts, stops[-1]))
    return np.stack([begins, ends, wholes[slots, 2], slots], axis=1), [*merges, groups.offsets]


def chained(wholes: Integers, size: int, is_reversed: bool) -> tuple[Integers, Segments]:
    """Their pieces, whose slot is the one that is scanned before; and how many each whole has."""
    begins, ends, counts = _split(wholes[:, 0], wholes[:, 1], size)
    numbers = np.arange(counts.total)
    slots = numbers + (1 if is_reversed else -1)
    slots[counts.offsets[1:] - 1 if is_reversed else counts.offsets[:-1]] = -1
    return np.stack([begins, ends, numbers, slots], axis=1), counts


def tile_firsts(segments: Segments, tile_rows: int) -> Integers:
    """The sequence that holds the first item of each tile, and then that of the last item."""
    items = np.arange(0, segments.total + tile_rows, tile_rows)
    items[-1] = segments.total - 1
    return segments.offsets[1:].searchsorted(items, side="right")


def _split(begins: Integers, ends: Integers, size: int) -> tuple[Integers, Integers, Segments]:
    """Cuts each range into parts of `size`: their begins and ends, and how many each range has."""
    counts = level_from_lengths(-((begins - ends) // size))
    starts = range_indices(begins, counts, size)
    return starts, np.minimum(starts + size, _core.repeat(ends, counts)), counts
