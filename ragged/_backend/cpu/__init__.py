"""The back end for NumPy arrays, on the C++ kernels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ragged import _core
from ragged._backend.cpu import ufuncs
from ragged._backend.cpu.threads import interruptibly
from ragged._backend.dtypes import float_dtype
from ragged._backend.protocol import Backend
from ragged._config import memory_limit
from ragged._errors import RaggedError
from ragged._lod.segments import Segments, uniform
from ragged._types import Array, Dtype, HostArray, Integers

# Concatenating is worth sharing among threads if the arrays are this large on average.
_LARGE_BYTES = 1 << 19
# Sorting more elements than this can take long enough for someone to press Ctrl-C.
_LONG_SORT = 1 << 22


class CpuBackend(Backend):
    """It has a kernel for every primitive. `CPU` is its one instance."""

    xp = np

    elementwise = staticmethod(ufuncs.elementwise)
    take = rows_at = staticmethod(_core.take)
    compress = staticmethod(_core.compress)
    take_within = staticmethod(_core.take_within)
    take_ranges = ranges_at = staticmethod(_core.take_ranges)
    put_ranges = put_at = staticmethod(_core.put_ranges)
    repeat = staticmethod(_core.repeat)
    reduce = staticmethod(_core.reduce)
    weighted_sum = staticmethod(_core.weighted_sum)
    weighted_sum_gradients = staticmethod(_core.weighted_sum_gradients)
    softmax_gradient = staticmethod(_core.softmax_gradient)
    attention = staticmethod(_core.attention)
    attention_gradients = staticmethod(_core.attention_gradients)
    scan = staticmethod(_core.scan)
    search = staticmethod(_core.search)
    ranges = staticmethod(_core.range_indices)
    marked = staticmethod(_core.marked)
    put_row = staticmethod(_core.put_row)
    put_rows = staticmethod(_core.put_rows)

    def narrow(self, values: HostArray, dtype: Dtype) -> HostArray:
        if values.size and not _core.surely_fits(values, dtype):
            with np.errstate(invalid="ignore"):  # of which bfloat16 warns for a NaN
                extremes = np.array([values.min(), values.max()])
            super().narrow(extremes, dtype)  # which raises unless those two fit
        return values.astype(dtype, order="C")

    def softmax(self, values: HostArray, segments: Segments, logarithm: bool) -> HostArray:
        return _core.softmax(values, segments, logarithm, float_dtype(values.dtype))

    def softmax_into(
        self, out: HostArray, values: HostArray, segments: Segments, logarithm: bool, _: object
    ) -> None:
        _core.softmax(values, segments, logarithm, float_dtype(values.dtype), out)

    def argsort(
        self, values: HostArray, segments: Segments, descending: bool, kept: Segments
    ) -> Array:
        return _sort(values, segments, descending, kept, False, True)[1]

    def sort(
        self, values: HostArray, segments: Segments, descending: bool, kept: Segments, both: bool
    ) -> tuple[Array, Array]:
        return _sort(values, segments, descending, kept, True, both)

    def repeat_into(self, out: HostArray, rows: HostArray, segments: Segments) -> None:
        _core.repeat(rows, segments, out)

    def concatenate(self, arrays: Sequence[HostArray]) -> HostArray:
        if (joined := _core.concatenate_solid(arrays, _LARGE_BYTES)) is not None:
            return joined
        first = arrays[0]
        is_large = first.nbytes >= _LARGE_BYTES and not first.dtype.hasobject
        if not is_large or sum(array.nbytes for array in arrays) < _LARGE_BYTES * len(arrays):
            return np.concatenate(arrays, dtype=first.dtype)
        out, start = np.empty((sum(map(len, arrays)), *first.shape[1:]), first.dtype), 0
        for array in arrays:
            _core.put_ranges(out, np.array([start], np.int64), array, uniform(1, len(array)))
            start += len(array)
        return out

    def rolled(self, values: HostArray, n: int) -> Array:
        # Unlike NumPy's own copy, ours never holds a string array's lock while a thread forks.
        total, wrapped = len(values), n % max(len(values), 1)
        halves = Segments(np.array([0, wrapped, total], np.int64))
        return self.take_ranges(values, np.array([total - wrapped, 0], np.int64), halves)

    def shifted(self, values: HostArray, segments: Segments, n: int, fill: HostArray) -> Array:
        if values.dtype.hasobject:
            return super().shifted(values, segments, n, fill)
        return _core.shifted(values, segments, max(-len(values), min(n, len(values))), fill)

    def runs_at(self, values: HostArray, n: int, starts: Integers, segments: Segments) -> Array:
        if values.dtype.hasobject:  # which are quicker to copy one by one than from a view
            return super().runs_at(values, n, starts, segments)
        return self.ranges_at(_core.sliding(values, n), starts, segments)

    def item_positions(self, segments: Segments, like: HostArray) -> Integers:
        return _core.range_indices(_core.multiples(segments.count, 0), segments)

    def multiples(self, count: int, step: int, like: HostArray) -> Integers:
        return _core.multiples(count, step)

    def arange(self, size: int, like: HostArray) -> Integers:
        return _core.multiples(size, 1)

    def check_writable(self, out: HostArray, name: str = "out") -> None:
        super().check_writable(out, name)
        if not out.flags.writeable:
            raise RaggedError(f"{name} is read-only; use a copy, which can be written to")

    def from_host(self, array: HostArray, like: HostArray) -> HostArray:
        return array

    def to_host(self, array: HostArray) -> HostArray:
        return array

    def offsets(self, segments: Segments, like: HostArray) -> Integers:
        return segments.offsets

    def lengths(self, segments: Segments, like: HostArray) -> Array:
        return segments.lengths if like.ndim == 1 else super().lengths(segments, like)

    def memory_size(self, like: HostArray) -> int:
        return memory_limit()


def _sort(values: HostArray, *rest: Any) -> tuple[Array, Array]:
    kernel: Callable[[_core.Stop], tuple[Array, Array]] = partial(_core.sort, values, *rest)
    return interruptibly(kernel) if values.size > _LONG_SORT else kernel(_core.Stop())


CPU = CpuBackend()
