"""The back end for NumPy arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ragged import _core
from ragged._backend.cpu import ufuncs
from ragged._backend.protocol import Backend
from ragged._config import memory_limit
from ragged._errors import RaggedError
from ragged._lod.segments import Segments, uniform
from ragged._types import Array, HostArray, Integers

# Concatenating is worth sharing among threads if the arrays are this large on average.
_LARGE_BYTES = 1 << 19


class CpuBackend(Backend):
    """`CPU` is its one instance."""

    kind, xp = "cpu", np

    elementwise = staticmethod(ufuncs.elementwise)
    put_rows = staticmethod(_core.put_rows)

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

    def call_numpy(
        self, function: Callable[..., Any], like: HostArray, /, *arguments: Any, **options: Any
    ) -> Any:
        if function is np.isin and len(arguments) == 2 and not options:
            return _isin(*arguments)
        return function(*arguments, **options)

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


def _isin(elements: HostArray, known: HostArray) -> HostArray:
    """Integers go to a hash table. NumPy would sort both together, unless their range is small."""
    if any(type(x) is not np.ndarray or x.dtype.kind not in "iu" for x in (elements, known)):
        return np.isin(elements, known)
    limits, table = np.iinfo(elements.dtype), _core.KeyTable(1)
    table.add(known[(limits.min <= known) & (known <= limits.max)])
    return table.contains(elements.ravel()).reshape(elements.shape)


CPU = CpuBackend()
