"""Moving rows: the launches of move.cu."""

from typing import Any

from ragged._backend.cuda import plans
from ragged._backend.cuda.launch import NO_ARRAY, launch
from ragged._backend.cuda.limits import BLOCK_ITEMS, THREADS
from ragged._backend.dtypes import INT64
from ragged._backend.streams import Stream
from ragged._core import Segments, View, readable_view
from ragged._types import Array

# The C++ type of a word, the unit in which rows are copied, by its size in bytes.
WORDS = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "Unsigned", 16: "Word16"}


def repeat(stream: Stream, rows: Array, segments: Segments) -> Array:
    out = stream.empty((segments.total, *rows.shape[1:]), rows.dtype)
    _move(stream, "repeat", readable_view(stream, rows, segments.count), View(out), segments)
    return out


def repeat_into(stream: Stream, out: Array, rows: Array, segments: Segments) -> None:
    if (target := View(out)).is_regular:
        source = readable_view(stream, rows, segments.count, target)
        _move(stream, "repeat", source, target, segments)
    else:
        out[...] = repeat(stream, rows, segments)


def take_ranges(
    stream: Stream, values: Array, starts: Array, segments: Segments, step: int = 1
) -> Array:
    out = stream.empty((segments.total, *values.shape[1:]), values.dtype)
    _move(stream, "take_ranges", readable_view(stream, values), View(out), segments, starts, step)
    return out


def put_ranges(
    stream: Stream, base: Array, starts: Array, values: Array, segments: Segments
) -> Array:
    source = readable_view(stream, values, segments.total, target := View(base))
    _move(stream, "put_ranges", source, target, segments, starts)
    return base


def take(stream: Stream, values: Array, indices: Array) -> Array:
    out = stream.empty((count := len(indices), *values.shape[1:]), values.dtype)
    if 0 not in out.shape:
        source = readable_view(stream, values)  # which keeps any copy alive until the launch
        size, cols, *arrays = source.in_words(View(out))
        lanes, name = _lanes(cols), f"take<{WORDS[size]}>"
        launch(stream, "move.cu", name, count * lanes, *arrays, lanes, indices, count)
    return out


def item_positions(stream: Stream, segments: Segments, like: Array) -> Array:
    out = stream.empty((segments.total,), INT64)
    if segments.total:
        _on_tiles(stream, "number", segments, BLOCK_ITEMS, NO_ARRAY, View(out), 1, None, 1)
    return out


def _move(
    stream: Stream,
    mode: str,
    source: View,
    out: View,
    segments: Segments,
    starts: Array = None,
    step: int = 1,
) -> None:
    if not (segments.total and out.rows and out.cols):
        return
    size, cols, *arrays = source.in_words(out)
    is_line = cols == 1 and size < 16 and out.is_contiguous and out.address % 16 == 0
    word = WORDS[size]
    kernel = f"spread<{word}>" if mode == "repeat" and is_line else f"move<{word}, {mode}>"
    tile_rows = max(1, BLOCK_ITEMS >> (cols - 1).bit_length())
    _on_tiles(stream, kernel, segments, tile_rows, *arrays, _lanes(cols), starts, step)


def _on_tiles(stream: Stream, kernel: str, segments: Segments, rows: int, *fields: Any) -> None:
    """Launches a block for each tile of that many rows. `fields` are the first of its `Move`."""
    offsets, firsts = plans.tiles(stream, segments, rows)
    job = fields, offsets.address, firsts.address, rows, segments.total
    launch(stream, "move.cu", kernel, (firsts.rows - 1) * THREADS, job)


def _lanes(words: int) -> int:
    """The threads that share a row."""
    return min(THREADS, 1 << (words - 1).bit_length())
