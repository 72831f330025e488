"""Uploads a level's offsets and tables when a call first needs them, and keeps them on the level.

An upload costs much the same for a few numbers as for thousands, so tables go up together.
"""

from typing import NamedTuple

import numpy as np

from ragged._backend.cuda import tables
from ragged._backend.streams import Stream, kept
from ragged._core import Segments, View
from ragged._types import Array, Integers

_FEW_SEQUENCES = 4096  # whose offsets are worth copying, to save them an upload of their own


class Table(NamedTuple):
    """Some rows within an array on the device."""

    address: int
    rows: int
    memory: Array


_NO_TABLE = Table(0, 0, None)


def _upload(stream: Stream, *arrays: Integers) -> list[Table]:
    """Each on the device, after one copy for them all."""
    filled = [array for array in arrays if array.size]
    if not filled:
        return [_NO_TABLE] * len(arrays)
    memory = stream.upload(np.concatenate(filled, axis=None) if filled[1:] else filled[0])
    address, uploaded = View(memory).address, []
    for array in arrays:
        uploaded.append(Table(address, len(array), memory))
        address += array.nbytes
    return uploaded


def _upload_with_offsets(stream: Stream, segments: Segments, *arrays: Integers) -> list[Table]:
    """The offsets come first. They are uploaded once, whichever table is the first to need them."""
    key = stream, "offsets"
    if key not in segments.cache and segments.count <= _FEW_SEQUENCES:
        together = _upload(stream, segments.offsets, *arrays)
        segments.cache[key] = together[0]
        return together
    if key not in segments.cache:
        (segments.cache[key],) = _upload(stream, segments.offsets)
    return [segments.cache[key], *_upload(stream, *arrays)]


@kept
def offsets(stream: Stream, segments: Segments) -> Array:
    (table,) = _upload_with_offsets(stream, segments)
    return table.memory[: table.rows]


@kept
def tiles(stream: Stream, segments: Segments, tile_rows: int) -> list[Table]:
    """The offsets, and `tables.tile_firsts`."""
    return _upload_with_offsets(stream, segments, tables.tile_firsts(segments, tile_rows))


class Plan(NamedTuple):
    """`tables.Bins` on the device. The offsets have no rows if no kernel will read them."""

    offsets: Table
    packs: Table
    blocks: Table
    too_long: Integers  # still on the host, since what is made of it depends on the operation


@kept
def plan(stream: Stream, segments: Segments, is_wide: bool) -> Plan:
    packs, blocks, too_long = tables.binned(segments, is_wide)
    if len(packs) or (is_wide and len(too_long) < segments.count):
        return Plan._make([*_upload_with_offsets(stream, segments, packs, blocks), too_long])
    return Plan(_NO_TABLE, _NO_TABLE, _upload(stream, blocks)[0], too_long)


class Cut(NamedTuple):
    """The sequences that are too long for one piece, and what `tables.cut` makes of them."""

    wholes: Table
    pieces: Table
    merges: list[Table]


@kept
def cut(stream: Stream, segments: Segments, is_wide: bool) -> Cut:
    wholes = plan(stream, segments, is_wide).too_long
    pieces, merges = tables.cut(wholes, tables.piece_size(is_wide))
    uploaded = _upload(stream, wholes, pieces, *merges)
    return Cut(uploaded[0], uploaded[1], uploaded[2:])


@kept
def chained(
    stream: Stream, segments: Segments, is_wide: bool, is_reversed: bool
) -> tuple[Table, Segments]:
    """What `tables.chained` makes of the sequences that are too long for one piece."""
    wholes = plan(stream, segments, is_wide).too_long
    pieces, counts = tables.chained(wholes, tables.piece_size(is_wide), is_reversed)
    return _upload(stream, pieces)[0], counts
