"""Moving rows: the launches of move.cu."""

from math import gcd, prod
from typing import Any

import cupy

from ragged._backend.cuda import plans
from ragged._backend.cuda.launch import check_rows, column_stride, launch, readable
from ragged._backend.cuda.limits import BLOCK_ITEMS, THREADS
from ragged._core import Segments
from ragged._errors import RaggedError
from ragged._types import Array

# The C++ type of a word, the unit in which rows are copied, by its size in bytes.
WORDS = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "Unsigned", 16: "Word16"}


def repeat(rows: Array, segments: Segments) -> Array:
    out = cupy.empty((segments.total, *rows.shape[1:]), rows.dtype)
    repeat_into(out, rows, segments)
    return out


def repeat_into(out: Array, rows: Array, segments: Segments) -> None:
    check_rows(rows, segments.count)
    if column_stride(out) is None:
        out[...] = repeat(rows, segments)
    else:
        _move("repeat", readable(rows, out), out, segments)


def take_ranges(values: Array, starts: Array, segments: Segments, step: int = 1) -> Array:
    out = cupy.empty((segments.total, *values.shape[1:]), values.dtype)
    _move("take_ranges", readable(values), out, segments, starts, step)
    return out


def put_ranges(base: Array, starts: Array, values: Array, segments: Segments) -> Array:
    check_rows(values, segments.total)
    _move("put_ranges", readable(values, base), base, segments, starts)
    return base


def take(values: Array, indices: Array) -> Array:
    out = cupy.empty((len(indices), *values.shape[1:]), values.dtype)
    if out.size:
        word, source, target, lanes = _in_words(readable(values), out)
        arguments = source, target, lanes, indices, len(out)
        launch("move.cu", f"take<{word}>", len(out) * lanes, *arguments)
    return out


def _move(
    mode: str, source: Array, out: Array, segments: Segments, starts: Array = None, step: int = 1
) -> None:
    """Launches a block for each tile: as many items as hold about `BLOCK_ITEMS` words."""
    if segments.total == 0 or out.size == 0:
        return
    word, source_view, out_view, lanes = _in_words(source, out)
    tile_rows = max(1, BLOCK_ITEMS >> (out_view[1] - 1).bit_length())
    offsets, firsts = plans.tiles(segments, tile_rows)
    job = source_view, out_view, lanes, offsets, starts, step, firsts, tile_rows, segments.total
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
