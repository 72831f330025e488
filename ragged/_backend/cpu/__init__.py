"""The back end for NumPy arrays, on the C++ kernels.

The kernels move bytes. Strings and objects are more than that, so they take the portable way.
"""

from collections.abc import Sequence

import numpy as np

from ragged import _core
from ragged._backend.cpu import ufuncs
from ragged._backend.dtypes import float_dtype, sum_dtype
from ragged._backend.protocol import Backend
from ragged._config import memory_limit
from ragged._errors import RaggedError
from ragged._lod.segments import Segments, uniform
from ragged._types import Array, HostArray, Integers

# Concatenating is worth sharing among threads if the arrays are this large on average.
_LARGE_BYTES = 1 << 19


class CpuBackend(Backend):
    """It has a kernel for every primitive. `CPU` is its one instance."""

    xp = np

    elementwise = staticmethod(ufuncs.elementwise)
    repeat = staticmethod(_core.repeat)
    reduce = staticmethod(_core.reduce)
    weighted_sum = staticmethod(_core.weighted_sum)
    weighted_sum_gradients = staticmethod(_core.weighted_sum_gradients)
    softmax_gradient = staticmethod(_core.softmax_gradient)

    def softmax(self, values: HostArray, segments: Segments, logarithm: bool) -> HostArray:
        return _core.softmax(values, segments, logarithm, float_dtype(values.dtype))

    def softmax_into(
        self, out: HostArray, values: HostArray, segments: Segments, logarithm: bool, _: object
    ) -> None:
        _core.softmax(values, segments, logarithm, float_dtype(values.dtype), out)

    def cumsum(self, values: HostArray, segments: Segments) -> HostArray:
        return _core.cumsum(values, segments, sum_dtype(values.dtype))

    def argsort(
        self, values: HostArray, segments: Segments, descending: bool, kept: Segments
    ) -> Array:
        return _core.sort(values, segments, descending, kept, items=False, order=True)[1]

    def sort(
        self, values: HostArray, segments: Segments, descending: bool, kept: Segments, both: bool
    ) -> tuple[Array, Array]:
        return _core.sort(values, segments, descending, kept, items=True, order=both)

    def repeat_into(self, out: HostArray, rows: HostArray, segments: Segments) -> None:
        _core.repeat(rows, segments, out)

    def take(self, values: HostArray, indices: Integers) -> Array:
        return (super().take if values.dtype.hasobject else _core.take)(values, indices)

    def compress(self, values: HostArray, mask: HostArray, count: int) -> Array:
        return (super().compress if values.dtype.hasobject else _core.compress)(values, mask, count)

    def take_within(
        self, values: HostArray, segments: Segments, positions: Integers, wanted: Segments
    ) -> Array:
        positions = np.require(positions, requirements=["C", "A"])
        if values.dtype.hasobject:  # the kernel can still find their row numbers
            return values[_core.take_within(np.arange(len(values)), segments, positions, wanted)]
        return _core.take_within(values, segments, positions, wanted)

    def take_ranges(
        self, values: HostArray, starts: Integers, segments: Segments, step: int = 1
    ) -> Array:
        move = super().take_ranges if values.dtype.hasobject else _core.take_ranges
        return move(values, starts, segments, step)

    def put_ranges(
        self, base: HostArray, starts: Integers, values: HostArray, segments: Segments
    ) -> Array:
        move = super().put_ranges if values.dtype.hasobject else _core.put_ranges
        return move(base, starts, values, segments)

    def concatenate(self, arrays: Sequence[HostArray]) -> HostArray:
        first = arrays[0]
        is_large = first.nbytes >= _LARGE_BYTES and not first.dtype.hasobject
        if not is_large or sum(array.nbytes for array in arrays) < _LARGE_BYTES * len(arrays):
            return np.concatenate(arrays, dtype=first.dtype)
        out, start = np.empty((sum(map(len, arrays)), *first.shape[1:]), first.dtype), 0
        for array in arrays:
            _core.put_ranges(out, np.array([start], np.int64), array, uniform(1, len(array)))
            start += len(array)
        return out

    def check_writable(self, out: HostArray) -> None:
        super().check_writable(out)
        if not out.flags.writeable:
            raise RaggedError("out is read-only; pass an array that can be written to")

    def from_host(self, array: HostArray, like: HostArray) -> HostArray:
        return array

    def to_host(self, array: HostArray) -> HostArray:
        return array

    def offsets(self, segments: Segments, like: HostArray) -> Integers:
        return segments.offsets

    def memory_size(self, like: HostArray) -> int:
        return memory_limit()


CPU = CpuBackend()
