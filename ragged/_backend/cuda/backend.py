"""The back end for CuPy arrays, on our CUDA kernels. Importing this imports CuPy.

Everything runs on the array's device and the caller's stream. Only `to_host`, `take_within`,
`search` and `compress` wait for it.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import cupy
import numpy as np

from ragged._backend.cuda import compute, move, plans, sorting, ufuncs
from ragged._backend.dtypes import is_number, sum_dtype
from ragged._backend.primitives import PRIMITIVES
from ragged._backend.protocol import Backend
from ragged._core import Segments
from ragged._errors import BackendError
from ragged._types import Array, Dtype, HostArray

_OTHERS_ON_THE_DEVICE = (
    *("repeat_into", "softmax_into", "softmax_workspace"),
    *("in_one_step", "to_host", "offsets", "astype", "empty", "arange"),
)


class CudaBackend(Backend):
    """`load_cuda` makes its one instance."""

    xp = cupy

    elementwise = staticmethod(ufuncs.elementwise)
    take = staticmethod(move.take)
    take_ranges = staticmethod(move.take_ranges)
    put_ranges = staticmethod(move.put_ranges)
    repeat = staticmethod(move.repeat)
    repeat_into = staticmethod(move.repeat_into)
    reduce = staticmethod(compute.reduce)
    weighted_sum = staticmethod(compute.weighted_sum)
    softmax = staticmethod(compute.softmax)
    softmax_into = staticmethod(compute.softmax_into)
    softmax_workspace = staticmethod(compute.softmax_workspace)
    argsort = staticmethod(sorting.argsort)

    def __init__(self) -> None:
        """Wraps the kernels, and the inherited definitions too, to run on the right device."""
        for name in (*PRIMITIVES, *_OTHERS_ON_THE_DEVICE):
            setattr(self, name, partial(_on_its_device, getattr(self, name)))

    def compress(self, values: Array, mask: Array, count: int) -> Array:
        return move.take(values, cupy.flatnonzero(mask))

    def scan(
        self,
        name: str,
        values: Array,
        segments: Segments,
        dtype: Dtype,
        reverse: bool,
        exclusive: bool,
        decay: float,
    ) -> Array:
        """The kernel is for plain sums. The definition comes back here for those within others."""
        is_plain_sum = (name, reverse, exclusive, decay) == ("sum", False, False, 1)
        if is_plain_sum and dtype == sum_dtype(values.dtype):
            return compute.cumsum(values, segments)
        return super().scan(name, values, segments, dtype, reverse, exclusive, decay)

    def to_device(self, array: Array, device: Any = None) -> Array:
        """A NumPy or CuPy array on that device: by default where it is, or else the current one."""
        if device is None and isinstance(array, cupy.ndarray):
            return array
        if not is_number(array.dtype) or array.dtype.type in (np.longdouble, np.clongdouble):
            raise BackendError(
                f"the GPU cannot hold values of dtype {array.dtype}; keep strings and objects on "
                "the host, and move their ids instead"
            )
        number = cupy.cuda.Device(device).id if device is None else getattr(device, "id", device)
        count = cupy.cuda.runtime.getDeviceCount()
        if type(number) is not int or not 0 <= number < count:
            message = f"there is no CUDA device {device!r}; they are numbered below {count}"
            raise BackendError(message)
        with cupy.cuda.Device(number):
            if isinstance(array, np.ndarray):  # in the machine's byte order, and with no metadata
                array = np.asarray(array, np.dtype(array.dtype.type))
            return cupy.asarray(array)

    def using(self, like: Array) -> AbstractContextManager[object]:
        device: AbstractContextManager[object] = like.device
        return device

    def from_host(self, array: HostArray, like: Array) -> Array:
        return self.to_device(array, like.device)

    def to_host(self, array: Array) -> HostArray:
        host: HostArray = array.get()
        return host

    def offsets(self, segments: Segments, like: Array) -> Array:
        return plans.offsets(segments)

    def memory_size(self, like: Array) -> int:
        return int(like.device.mem_info[1])


def _on_its_device(function: Callable[..., object], *arguments: object) -> object:
    """CuPy works on the current device, which need not be the one that has the arrays."""
    with next(x for x in arguments if isinstance(x, cupy.ndarray)).device:
        return function(*arguments)
