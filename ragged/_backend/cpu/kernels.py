"""Adds the native kernels to the primitives."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ragged import _core
from ragged._backend.cpu.backend import CPU
from ragged._backend.cpu.threads import interruptibly
from ragged._backend.dtypes import float_dtype
from ragged._backend.primitives import (
    attending,
    filling,
    moving,
    narrowing,
    normalising,
    numbering,
    ordering,
    reducing,
    scanning,
)
from ragged._core import Segments
from ragged._types import Array, Dtype, HostArray, Integers

# Sorting more elements than this can take long enough for someone to press Ctrl-C.
_LONG_SORT = 1 << 22


def _narrow(values: HostArray, dtype: Dtype) -> HostArray:
    if values.size and not _core.surely_fits(values, dtype):
        with np.errstate(invalid="ignore"):  # of which bfloat16 warns for a NaN
            extremes = np.array([values.min(), values.max()])
        narrowing.narrow.portable(CPU, extremes, dtype)  # which raises unless those two fit
    return values.astype(dtype, order="C")


def _softmax(values: HostArray, segments: Segments, logarithm: bool) -> HostArray:
    return _core.softmax(values, segments, logarithm, float_dtype(values.dtype))


def _softmax_into(out: Array, x: Array, segments: Segments, logarithm: bool, _: object) -> None:
    _core.softmax(x, segments, logarithm, float_dtype(x.dtype), out)


def _repeat_into(out: HostArray, rows: HostArray, segments: Segments) -> None:
    _core.repeat(rows, segments, out)


def _argsort(values: HostArray, *arguments: Any) -> Array:
    with_items, with_order = False, True
    return _sorted(values, *arguments, with_items, with_order)[1]


def _sort(x: Array, segments: Segments, descending: bool, kept: Segments, both: bool) -> Array:
    with_items = True
    return _sorted(x, segments, descending, kept, with_items, both)


def _sorted(values: HostArray, *rest: Any) -> tuple[Array, Array]:
    kernel: Callable[[_core.Stop], tuple[Array, Array]] = partial(_core.sort, values, *rest)
    return interruptibly(kernel) if values.size > _LONG_SORT else kernel(_core.Stop())


def _rolled(values: HostArray, n: int) -> Array:
    # Unlike NumPy's own copy, ours never holds a string array's lock while a thread forks.
    total, wrapped = len(values), n % max(len(values), 1)
    halves = Segments(np.array([0, wrapped, total], np.int64))
    return _core.take_ranges(values, np.array([total - wrapped, 0], np.int64), halves)


def _shifted(values: HostArray, segments: Segments, n: int, fill: HostArray) -> Array:
    if values.dtype.hasobject:  # which cannot be copied as bytes
        return filling.shifted.portable(CPU, values, segments, n, fill)
    return _core.shifted(values, segments, max(-len(values), min(n, len(values))), fill)


def _runs_at(values: HostArray, n: int, starts: Integers, segments: Segments) -> Array:
    if values.dtype.hasobject:  # which are quicker to copy one by one than from a view
        return numbering.runs_at.portable(CPU, values, n, starts, segments)
    return _core.take_ranges(_core.sliding(values, n), starts, segments)


def _pad(x: Array, segments: Segments, starts: Array, fill: Array, size: int, most: int) -> Array:
    if segments.longest > most:
        return filling.pad.portable(CPU, x, segments, starts, fill, size, most)
    rows = _core.repeat(fill, _core.even_level(1, size))
    return _core.put_ranges(rows, starts, x, segments), _core.marked(size, starts, segments)


def _fill_empties(rows: HostArray, segments: Segments, fill: HostArray) -> Array:
    return _core.put_row(rows, segments.empties, fill)


def _item_positions(segments: Segments, like: HostArray) -> Integers:
    return _core.range_indices(_core.multiples(segments.count, 0), segments)


attending.attention.add_kernel("cpu", _core.attention)
attending.attention_gradients.add_kernel("cpu", _core.attention_gradients)
filling.fill_empties.add_kernel("cpu", _fill_empties)
filling.marked.add_kernel("cpu", _core.marked)
filling.pad.add_kernel("cpu", _pad)
filling.put_row.add_kernel("cpu", _core.put_row)
filling.rolled.add_kernel("cpu", _rolled)
filling.shifted.add_kernel("cpu", _shifted)
moving.compress.add_kernel("cpu", _core.compress)
moving.put_ranges.add_kernel("cpu", _core.put_ranges)
moving.repeat.add_kernel("cpu", _core.repeat)
moving.repeat_into.add_kernel("cpu", _repeat_into)
moving.take.add_kernel("cpu", _core.take)
moving.take_ranges.add_kernel("cpu", _core.take_ranges)
moving.take_within.add_kernel("cpu", _core.take_within)
narrowing.narrow.add_kernel("cpu", _narrow)
normalising.softmax.add_kernel("cpu", _softmax)
normalising.softmax_gradient.add_kernel("cpu", _core.softmax_gradient)
normalising.softmax_into.add_kernel("cpu", _softmax_into)
numbering.item_positions.add_kernel("cpu", _item_positions)
numbering.ranges.add_kernel("cpu", _core.range_indices)
numbering.ranges_at.add_kernel("cpu", _core.take_ranges)
numbering.rows_at.add_kernel("cpu", _core.take)
numbering.runs_at.add_kernel("cpu", _runs_at)
ordering.argsort.add_kernel("cpu", _argsort)
ordering.search.add_kernel("cpu", _core.search)
ordering.sort.add_kernel("cpu", _sort)
reducing.reduce.add_kernel("cpu", _core.reduce)
reducing.weighted_sum.add_kernel("cpu", _core.weighted_sum)
reducing.weighted_sum_gradients.add_kernel("cpu", _core.weighted_sum_gradients)
scanning.scan.add_kernel("cpu", _core.scan)
