"""Divides the work by length on the host, and keeps the result on the device beside the offsets.

compute.cu says what a pack and a piece are, and which lengths go to which kernel.
"""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, TypeVar

import cupy
import numpy as np

from ragged import _core
from ragged._backend.cuda.limits import BLOCK_ITEMS, CHAIN, PACK_SEQUENCES
from ragged._errors import resized
from ragged._lod.segments import Segments, level_from_lengths, range_indices
from ragged._types import Array, Integers

_WARP_ITEMS = 32 * CHAIN  # the longest sequence that shares a block with others
_FAN_IN = 16  # the states that one thread merges

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _uploaded_once(function: _Function) -> _Function:
    """Caches on the segments. An upload is only ordered before later work on its own stream."""

    @wraps(function)
    def cached(segments: Segments, *arguments: Any) -> Any:
        stream = cupy.cuda.get_current_stream()
        thread = threading.get_ident() if stream.ptr == cupy.cuda.Stream.ptds.ptr else None
        key = function, arguments, cupy.cuda.runtime.getDevice(), stream.ptr, thread
        if key not in segments.cache:
            # Holding the stream keeps another from taking its address.
            segments.cache[key] = function(segments, *arguments), stream
        return segments.cache[key][0]

    return cached  # type: ignore[return-value]


def check_rows(array: Array, expected: int) -> None:
    if len(array) != expected:
        raise resized(len(array), expected)


@_uploaded_once
def offsets(segments: Segments) -> Array:
    return cupy.asarray(segments.offsets)


@_uploaded_once
def tile_firsts(segments: Segments, tile_rows: int) -> Array:
    """The sequence that holds the first item of each tile, and then that of the last item."""
    items = np.append(np.arange(0, segments.total, tile_rows), segments.total - 1)
    return cupy.asarray(segments.offsets.searchsorted(items, side="right") - 1)


@_uploaded_once
def packs(segments: Segments) -> Array:
    """Runs of short sequences, each of which is the work of one block."""
    return cupy.asarray(_core.short_runs(segments, _WARP_ITEMS, BLOCK_ITEMS, PACK_SEQUENCES))


@_uploaded_once
def block_sized(segments: Segments) -> Array:
    """The sequences that take a block each, as pieces."""
    return _whole_pieces(segments, _longer_than(segments, _WARP_ITEMS, at_most=BLOCK_ITEMS))


class Cut(NamedTuple):
    """The sequences that are too long for one piece."""

    wholes: Array
    pieces: Array  # whose slot is the number of their whole
    pieces_per_whole: Segments
    # Offsets that group the pieces, then those groups, and so on, down to one for each whole.
    merges: list[Array]


@_uploaded_once
def cut(segments: Segments, size: int) -> Cut | None:
    """How to cut the sequences longer than `size`, or None if there are none."""
    if segments.longest <= size:
        return None
    chosen = _longer_than(segments, size)
    begins, ends, counts = _split(segments.offsets[chosen], segments.offsets[chosen + 1], size)
    slots = _core.repeat(np.arange(len(chosen)), counts)
    merges, groups = [], counts
    while groups.longest > 1:
        starts, stops, groups = _split(groups.offsets[:-1], groups.offsets[1:], _FAN_IN)
        merges.append(cupy.asarray(np.append(starts, stops[-1])))
    pieces = _table(begins, ends, chosen[slots], slots)
    return Cut(_whole_pieces(segments, chosen), pieces, counts, merges)


@_uploaded_once
def chained_pieces(segments: Segments, size: int) -> Array:
    """The pieces of `cut` as sequences of their own, whose slot is the piece before them."""
    chosen = _longer_than(segments, size)
    begins, ends, counts = _split(segments.offsets[chosen], segments.offsets[chosen + 1], size)
    numbers = np.arange(counts.total)
    slots = numbers - 1
    slots[counts.offsets[:-1]] = -1
    return _table(begins, ends, numbers, slots)


def _longer_than(segments: Segments, length: int, at_most: int = 2**63 - 1) -> Integers:
    if segments.longest <= length:
        return np.empty(0, np.int64)
    return np.flatnonzero((segments.lengths > length) & (segments.lengths <= at_most))


def _split(begins: Integers, ends: Integers, size: int) -> tuple[Integers, Integers, Segments]:
    """Cuts each range into parts of `size`: their begins and ends, and how many each range has."""
    counts = level_from_lengths(-((begins - ends) // size))
    starts = range_indices(begins, counts, size)
    return starts, np.minimum(starts + size, _core.repeat(ends, counts)), counts


def _whole_pieces(segments: Segments, chosen: Integers) -> Array:
    """The chosen sequences, as one piece each."""
    begins, ends = segments.offsets[chosen], segments.offsets[chosen + 1]
    return _table(begins, ends, chosen, np.full_like(chosen, -1))


def _table(*fields: Integers) -> Array:
    """The fields of the kernels' `Piece` structs, as a row for each."""
    return cupy.asarray(np.stack(fields, axis=1))
