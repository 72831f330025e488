"""Uploads a level's offsets and tables when a call first needs them, and keeps them on the level.

An upload costs much the same for a few numbers as for thousands, so tables go up together.
"""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, TypeVar

import cupy
import numpy as np

from ragged._backend.cuda import tables
from ragged._core import Segments
from ragged._types import Array, Integers

_FEW_SEQUENCES = 4096  # whose offsets are worth copying, to save them an upload of their own

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _uploaded(segments: Segments) -> dict[Any, Any]:
    """What the current stream has. An upload is only ordered before later work on its own."""
    stream = cupy.cuda.get_current_stream()
    thread = threading.get_ident() if stream.ptr == cupy.cuda.Stream.ptds.ptr else None
    key = "cuda", cupy.cuda.runtime.getDevice(), stream.ptr, thread
    # Holding the stream keeps another from taking its address.
    uploaded: dict[Any, Any] = segments.cache.setdefault(key, {"stream": stream})
    return uploaded


def _once(function: _Function) -> _Function:
    @wraps(function)
    def cached(segments: Segments, *arguments: Any) -> Any:
        uploaded, key = _uploaded(segments), (function, arguments)
        if key not in uploaded:
            uploaded[key] = function(segments, *arguments)
        return uploaded[key]

    return cached  # type: ignore[return-value]


def _upload(*arrays: Integers) -> list[Array | None]:
    """Each on the device, after one copy for them all; or None for one that is empty."""
    filled = [array for array in arrays if array.size]
    if len(filled) < 2:
        return [cupy.asarray(array) if array.size else None for array in arrays]
    joined, views, end = cupy.asarray(np.concatenate(filled, axis=None)), [], 0
    for array in arrays:
        start, end = end, end + array.size
        views.append(joined[start:end].reshape(array.shape) if array.size else None)
    return views


def _upload_with_offsets(segments: Segments, *arrays: Integers) -> list[Array | None]:
    """The offsets come first. They are uploaded once, whichever table is the first to need them."""
    uploaded = _uploaded(segments)
    if "offsets" in uploaded or segments.count > _FEW_SEQUENCES:
        return [offsets(segments), *_upload(*arrays)]
    together = _upload(segments.offsets, *arrays)
    uploaded["offsets"] = together[0]
    return together


def offsets(segments: Segments) -> Array:
    uploaded = _uploaded(segments)
    if "offsets" not in uploaded:
        uploaded["offsets"] = cupy.asarray(segments.offsets)
    return uploaded["offsets"]


@_once
def tiles(segments: Segments, tile_rows: int) -> list[Array]:
    """The offsets, and `tables.tile_firsts`."""
    return _upload_with_offsets(segments, tables.tile_firsts(segments, tile_rows))


class Plan(NamedTuple):
    """`tables.Bins` on the device, with None for what no kernel will read."""

    offsets: Array | None
    packs: Array | None
    blocks: Array | None
    too_long: Integers  # still on the host, since what is made of it depends on the operation


@_once
def plan(segments: Segments, is_wide: bool) -> Plan:
    packs, blocks, too_long = tables.binned(segments, is_wide)
    if len(packs) or (is_wide and len(too_long) < segments.count):
        return Plan._make([*_upload_with_offsets(segments, packs, blocks), too_long])
    return Plan(None, None, _upload(blocks)[0], too_long)


class Cut(NamedTuple):
    """The sequences that are too long for one piece, and what `tables.cut` makes of them."""

    wholes: Array
    pieces: Array
    merges: list[Array]


@_once
def cut(segments: Segments, is_wide: bool) -> Cut:
    wholes = plan(segments, is_wide).too_long
    pieces, merges = tables.cut(wholes, tables.piece_size(is_wide))
    uploaded = _upload(wholes, pieces, *merges)
    return Cut(uploaded[0], uploaded[1], uploaded[2:])


@_once
def chained(segments: Segments, is_wide: bool) -> tuple[Array, Segments]:
    """What `tables.chained` makes of the sequences that are too long for one piece."""
    pieces, counts = tables.chained(plan(segments, is_wide).too_long, tables.piece_size(is_wide))
    return cupy.asarray(pieces), counts
