"""Moving rows: the launches of move.cu."""

from math import gcd, prod
from typing import Any

import cupy

from ragged._backend.cuda import plans
from ragged._backend.cuda.launch import (
    THREADS,
    as_source,
    as_target,
    column_stride,
    delivered,
    launch,
)
from ragged._core import Segments
from ragged._errors import RaggedError
from ragged._types import Array

WORDS = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "Unsigned", 16: "Word16"}
_TILE_WORDS = 4096  # kTileRows in move.cu


def repeat(rows: Array, segments: Segments, out: Array | None = None) -> Array:
    with rows.device:
        plans.check_rows(rows, segments.count)
        target = as_target(out, (segments.total, *rows.shape[1:]), rows.dtype)
        _move("repeat", as_source(rows, target), target, segments)
        return delivered(target, out)


def take_ranges(values: Array, starts: Array, segments: Segments, step: int = 1) -> Array:
    with values.device:
        out = cupy.empty((segments.total, *values.shape[1:]), values.dtype)
        _move("take_ranges", as_source(values), out, segments, starts, step)
        return out


def put_ranges(out: Array, starts: Array, values: Array, segments: Segments) -> None:
    with out.device:
        plans.check_rows(values, segments.total)
        _move("put_ranges", as_source(values, out), out, segments, starts)


def take(values: Array, indices: Array) -> Array:
    with values.device:
        out = cupy.empty((len(indices), *values.shape[1:]), values.dtype)
        if out.size:
            word, source, target, lanes = _in_words(as_source(values), out)
            launch(
                "move.cu",
                f"take<{word}>",
                len(out) * lanes,
                source,
                target,
                lanes,
                indices,
                len(out),
            )
        return out


def take_within(
    values: Array, segments: Segments, positions: Array, wanted: Segments
) -> Array | None:
    with values.device:
        plans.check_rows(values, segments.total)
        offsets = plans.offsets(segments)
        starts, stops = repeat(offsets[:-1], wanted), repeat(offsets[1:], wanted)
        rows = positions + cupy.where(positions < 0, stops, starts)
        return None if ((rows < starts) | (rows >= stops)).any() else take(values, rows)


def compress(values: Array, mask: Array, count: int) -> Array:
    with values.device:
        return take(values, cupy.flatnonzero(mask))


def _move(
    mode: str,
    source: Array,
    out: Array,
    segments: Segments,
    starts: Array | None = None,
    step: int = 1,
) -> None:
    if segments.total == 0 or out.size == 0:
        return
    word, source_view, out_view, lanes = _in_words(source, out)
    tile_rows = max(1, _TILE_WORDS >> (out_view[1] - 1).bit_length())
    firsts = plans.tile_firsts(segments, tile_rows)
    job = (
        source_view,
        out_view,
        lanes,
        plans.offsets(segments),
        starts,
        step,
        firsts,
        tile_rows,
        segments.total,
    )
    is_line = out_view[1] == 1 and out.flags.c_contiguous and out.data.ptr % 16 == 0
    spreads = mode == "repeat" and is_line and word != WORDS[16]
    kernel = f"spread<{word}>" if spreads else f"move<{word}, {mode}>"
    launch("move.cu", kernel, (len(firsts) - 1) * THREADS, job)


def _in_words(source: Array, out: Array) -> tuple[str, tuple[Any, ...], tuple[Any, ...], int]:
    """The widest word that can move the rows, both arrays in such words, and threads per row."""
    row_bytes = prod(out.shape[1:]) * out.itemsize
    is_solid = column_stride(source) == column_stride(out) == out.itemsize
    places = source.data.ptr, source.strides[0], out.data.ptr, out.strides[0]
    size = gcd(16, row_bytes if is_solid else out.itemsize, *places)
    if not is_solid and size != out.itemsize:
        raise RaggedError("the GPU cannot read values that are not aligned for their dtype")
    cols = row_bytes // size
    source_view, out_view = (
        (array, cols, array.strides[0], size if is_solid else column_stride(array), 0)
        for array in (source, out)
    )
    return WORDS[size], source_view, out_view, min(THREADS, 1 << (cols - 1).bit_length())
