"""Sorting: the launches of sort.cu."""

from math import prod

import cupy
import numpy as np

from ragged._backend.cuda import move, plans
from ragged._backend.cuda.launch import describe, launch
from ragged._core import Segments
from ragged._types import Array

_FIRST_RUN = 32  # kFirstRun in sort.cu


def sort(
    values: Array,
    segments: Segments,
    descending: bool,
    kept: Segments,
    with_values: bool,
    with_positions: bool,
) -> tuple[Array, Array]:
    with values.device:
        plans.check_rows(values, segments.total)
        values, cols = cupy.ascontiguousarray(values), prod(values.shape[1:])
        starts, shape = plans.offsets(segments)[:-1], (kept.total, *values.shape[1:])
        order = _order(values, segments, bool(descending)).reshape(len(values), cols)
        positions = move.take_ranges(order, starts, kept)
        if not with_values:
            return None, positions.reshape(shape)
        rows = move.repeat(starts, kept)[:, None] + positions
        elements = rows * cols + cupy.arange(cols) if cols != 1 else rows
        result = move.take(values.reshape(values.size), elements.reshape(elements.size))
        return result.reshape(shape), positions.reshape(shape)


def _order(values: Array, segments: Segments, descending: bool) -> Array:
    owners = move.repeat(cupy.arange(segments.count), segments)
    job = describe(values), plans.offsets(segments), owners, values.size
    entries, spare = (cupy.empty((values.size, 2), np.int64) for _ in range(2))
    launch("sort.cu", "sort_runs", values.size, job, descending, entries)
    width = _FIRST_RUN
    while width < segments.longest:
        launch("sort.cu", "merge_runs", values.size, job, width, entries, spare)
        entries, spare, width = spare, entries, 2 * width
    return entries[:, 1]
