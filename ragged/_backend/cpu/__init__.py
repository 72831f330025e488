"""The primitives for NumPy arrays, on the C++ kernels.

Strings and objects are not mere bytes, so the kernels work out their row numbers and NumPy moves
them.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache

import numpy as np

from ragged import _core
from ragged._backend.cpu import ufuncs as cpu_elementwise
from ragged._backend.protocol import check_not_broadcast
from ragged._core import Segments
from ragged._errors import RaggedError
from ragged._lod.segments import range_indices, uniform
from ragged._types import HostArray, Integers

softmax, reduce, cumsum, sort = _core.softmax, _core.reduce, _core.cumsum, _core.sort
elementwise = cpu_elementwise.elementwise
# Not primitives, but short cuts for torch.
softmax_gradient, weighted_sum_gradients = _core.softmax_gradient, _core.weighted_sum_gradients


def softmax_workspace(values: HostArray, segments: Segments) -> int:
    return 0


def using(array: HostArray) -> AbstractContextManager[None]:
    return nullcontext()


def from_host(array: HostArray, like: HostArray) -> HostArray:
    return array


def to_host(array: HostArray) -> HostArray:
    return array


def offsets(segments: Segments, like: HostArray) -> Integers:
    return segments.offsets


def empty(shape: tuple[int, ...], like: HostArray) -> HostArray:
    return np.empty(shape, like.dtype)


def arange(size: int, like: HostArray) -> Integers:
    return np.arange(size, dtype=np.int64)


def memory_size(like: HostArray) -> int:
    return memory_limit()


@cache
def memory_limit() -> int:
    limit = sys.maxsize
    with suppress(AttributeError, OSError, ValueError):
        limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError), open(path) as file:
            limit = min(limit, int(file.read()))
    return limit


def check_writable(out: HostArray) -> None:
    check_not_broadcast(out.shape, out.strides)
    if not out.flags.writeable:
        raise RaggedError("out is read-only; pass an array that can be written to")


def concatenate(arrays: Sequence[HostArray]) -> HostArray:
    first, total = arrays[0], sum(map(len, arrays))
    if first.dtype.hasobject or first.nbytes < 1 << 20 or len(arrays) > 64:
        return np.concatenate(arrays, dtype=first.dtype)
    # A few large arrays are worth sharing among threads.
    out, start = empty((total, *first.shape[1:]), first), 0
    for array in arrays:
        _core.put_ranges(out, np.array([start], np.int64), array, uniform(1, len(array)))
        start += len(array)
    return out


def repeat(rows: HostArray, segments: Segments, out: HostArray | None = None) -> HostArray:
    if not rows.dtype.hasobject:
        return _core.repeat(rows, segments, out)
    moved = cpu_elementwise.repeat_part(rows, segments, 0, segments.total)
    if out is None:
        return moved
    out[...] = moved
    return out


def take(values: HostArray, indices: Integers) -> HostArray:
    return values[indices] if values.dtype.hasobject else _core.take(values, indices)


def take_within(
    values: HostArray, segments: Segments, positions: Integers, wanted: Segments
) -> HostArray | None:
    positions = np.require(positions, requirements=["C", "A"])
    if not values.dtype.hasobject:
        return _core.take_within(values, segments, positions, wanted)
    rows = _core.take_within(np.arange(len(values)), segments, positions, wanted)
    return None if rows is None else values[rows]


def compress(values: HostArray, mask: HostArray, count: int) -> HostArray:
    return values[mask] if values.dtype.hasobject else _core.compress(values, mask, count)


def take_ranges(
    values: HostArray, starts: Integers, segments: Segments, step: int = 1
) -> HostArray:
    if values.dtype.hasobject:
        return values[range_indices(starts, segments, step)]
    return _core.take_ranges(values, starts, segments, step)


def put_ranges(out: HostArray, starts: Integers, values: HostArray, segments: Segments) -> None:
    if values.dtype.hasobject:
        out[range_indices(starts, segments)] = values
    else:
        _core.put_ranges(out, starts, values, segments)
