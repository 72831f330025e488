"""Sorting: the launches of sort.cu."""

from math import prod

import cupy
import numpy as np

from ragged._backend.cuda import move, plans
from ragged._backend.cuda.launch import check_rows, describe, launch
from ragged._backend.cuda.limits import FIRST_RUN
from ragged._core import Segments
from ragged._types import Array


def argsort(values: Array, segments: Segments, descending: bool, kept: Segments) -> Array:
    check_rows(values, segments.total)
    owners = move.repeat(cupy.arange(segments.count), segments)
    values, offsets = cupy.ascontiguousarray(values), plans.offsets(segments)
    job = describe(values), offsets, owners, values.size
    entries, spare = (cupy.empty((values.size, 2), np.int64) for _ in range(2))  # key and position
    launch("sort.cu", "sort_runs", values.size, job, bool(descending), entries)
    width = FIRST_RUN
    while width < segments.longest:
        launch("sort.cu", "merge_runs", values.size, job, width, entries, spare)
        entries, spare, width = spare, entries, 2 * width
    positions = entries[:, 1].reshape(len(values), prod(values.shape[1:]))
    return move.take_ranges(positions, offsets[:-1], kept).reshape(kept.total, *values.shape[1:])
