"""Sorting: the launches of sort.cu."""

from ragged._backend.cuda import move, plans
from ragged._backend.cuda.launch import NO_ARRAY, launch
from ragged._backend.cuda.limits import BLOCK_ITEMS, THREADS
from ragged._backend.dtypes import INT64
from ragged._backend.streams import Stream
from ragged._core import Segments, View, readable_view
from ragged._types import Array


def argsort(
    stream: Stream, x: Array, segments: Segments, descending: bool, kept: Segments
) -> Array:
    positions = stream.empty(x.shape, INT64)
    _sort_into(stream, None, positions, x, segments, descending)
    return _leading(stream, positions, segments, kept)


def sort(
    stream: Stream, x: Array, segments: Segments, descending: bool, kept: Segments, both: bool
) -> tuple[Array, Array | None]:
    items = stream.empty(x.shape, x.dtype)
    positions = stream.empty(x.shape, INT64) if both else None
    _sort_into(stream, items, positions, x, segments, descending)
    items = _leading(stream, items, segments, kept)
    return items, _leading(stream, positions, segments, kept) if both else None


def _leading(stream: Stream, results: Array, segments: Segments, kept: Segments) -> Array:
    if kept.total == segments.total:
        return results
    return move.take_ranges(stream, results, plans.offsets(stream, segments), kept)


def _sort_into(
    stream: Stream, items: Array, positions: Array, x: Array, segments: Segments, descending: bool
) -> None:
    source, word = readable_view(stream, x, segments.total), move.WORDS[x.itemsize]
    results = tuple(NO_ARRAY if out is None else View(out) for out in (items, positions))
    fields = source, results, bool(descending)

    def sort_pieces(
        pieces: plans.Table, offsets: int = 0, wholes: int = 0, into: Array = 0
    ) -> None:
        job = fields, offsets, pieces.address, wholes, into, pieces.rows
        launch(stream, "sort.cu", f"sort_pieces<{word}>", pieces.rows * source.cols * THREADS, job)

    plan = plans.plan(stream, segments, False)
    sort_pieces(plan.packs, plan.offsets.address)
    sort_pieces(plan.blocks)
    if not len(plan.too_long):
        return
    wholes, pieces, _ = plans.cut(stream, segments, False)
    slots = source.cols * pieces.rows * BLOCK_ITEMS
    entries, spare = (stream.empty((slots, 2), INT64) for _ in range(2))  # a key and a position
    sort_pieces(pieces, wholes=wholes.address, into=entries)
    width = BLOCK_ITEMS
    while width < segments.longest:
        job = fields, None, pieces.address, wholes.address, entries, pieces.rows
        merged = spare if 2 * width < segments.longest else None
        launch(stream, "sort.cu", f"merge_runs<{word}>", slots, job, width, merged)
        entries, spare, width = spare, entries, 2 * width
