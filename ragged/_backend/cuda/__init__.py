"""The primitives for CuPy arrays, on our CUDA kernels. Importing this imports CuPy.

Everything runs on the array's device and the caller's stream. Only `to_host`, `take_within` and
`compress` wait for it.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import cupy
import numpy as np

from ragged._backend.cuda import compute, move, plans, sorting, ufuncs
from ragged._backend.dtypes import is_number
from ragged._backend.protocol import check_not_broadcast
from ragged._core import Segments
from ragged._errors import BackendError
from ragged._types import Array, HostArray

repeat, take, compress = move.repeat, move.take, move.compress
take_ranges, put_ranges = move.take_ranges, move.put_ranges
take_within = move.take_within
softmax, softmax_workspace = compute.softmax, compute.softmax_workspace
reduce, cumsum, sort = compute.reduce, compute.cumsum, sorting.sort
elementwise = ufuncs.elementwise


def to_device(array: Array, device: Any = None) -> Array:
    """A NumPy or CuPy array on that device: by default where it is, or else the current one."""
    if device is None and isinstance(array, cupy.ndarray):
        return array
    if not is_number(array.dtype) or array.dtype.type in (np.longdouble, np.clongdouble):
        raise BackendError(
            f"the GPU cannot hold values of dtype {array.dtype}; keep strings and objects on the "
            "host, and move their ids instead"
        )
    number = cupy.cuda.Device(device).id if device is None else getattr(device, "id", device)
    count = cupy.cuda.runtime.getDeviceCount()
    if type(number) is not int or not 0 <= number < count:
        raise BackendError(f"there is no CUDA device {device!r}; they are numbered below {count}")
    with cupy.cuda.Device(number):
        if isinstance(array, np.ndarray):  # in the machine's byte order, and with no metadata
            array = np.asarray(array, np.dtype(array.dtype.type))
        return cupy.asarray(array)


def using(array: Array) -> AbstractContextManager[Any]:
    device: AbstractContextManager[Any] = array.device
    return device


def from_host(array: HostArray, like: Array) -> Array:
    return to_device(array, like.device)


def to_host(array: Array) -> HostArray:
    with array.device:
        host: HostArray = array.get()
    return host


def offsets(segments: Segments, like: Array) -> Array:
    with like.device:
        return plans.offsets(segments)


def empty(shape: tuple[int, ...], like: Array) -> Array:
    with like.device:
        return cupy.empty(shape, like.dtype)


def arange(size: int, like: Array) -> Array:
    with like.device:
        return cupy.arange(size, dtype=np.int64)


def memory_size(like: Array) -> int:
    return int(like.device.mem_info[1])


def check_writable(out: Array) -> None:
    check_not_broadcast(out.shape, out.strides)


def concatenate(arrays: Sequence[Array]) -> Array:
    with arrays[0].device:
        return cupy.concatenate(arrays)
