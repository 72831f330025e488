"""The back end for CuPy arrays, on our CUDA kernels. Importing this imports CuPy.

Everything runs on the array's device and the caller's stream. Only `to_host`, `take_within`,
`search`, `compress` and `narrow` wait for it.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, TypeVar

import cupy
import numpy as np

from ragged._backend.cuda import compute, move, plans, sorting, ufuncs
from ragged._backend.cuda.launch import on_stream, stream_of
from ragged._backend.dtypes import is_number
from ragged._backend.primitives import (
    Primitive,
    moving,
    normalising,
    numbering,
    ordering,
    reducing,
    scanning,
)
from ragged._backend.protocol import Backend
from ragged._core import Segments, first_array
from ragged._errors import BackendError
from ragged._types import Array, HostArray

_Result = TypeVar("_Result")


def _on_its_device(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """CuPy works on the current device, which need not be the one that has the arrays."""

    def call(*arguments: object) -> _Result:
        with first_array(arguments).device:
            return function(*arguments)

    return call


class CudaBackend(Backend):
    """`load_cuda` makes its one instance."""

    kind, xp = "cuda", cupy

    elementwise = staticmethod(ufuncs.elementwise)
    astype, empty = _on_its_device(Backend.astype), _on_its_device(Backend.empty)
    arange = _on_its_device(Backend.arange)

    def dispatch(self, primitive: Primitive[..., _Result]) -> Callable[..., _Result]:
        return primitive.kernel_or(_on_its_device(partial(primitive.portable, self)), self.kind)

    def in_one_step(self, steps: Callable[..., _Result], /, *arguments: object) -> _Result:
        with first_array(arguments).device:
            return steps(self, *arguments)

    def to_device(self, array: Array, device: Any) -> Array:
        """A NumPy or CuPy array on that device or, with None, its own or else the current one."""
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

    @_on_its_device
    def to_host(self, array: Array) -> HostArray:
        host: HostArray = array.get()
        return host

    @_on_its_device
    def offsets(self, segments: Segments, like: Array) -> Array:
        return plans.offsets(stream_of(like), segments)

    def memory_size(self, like: Array) -> int:
        return int(like.device.mem_info[1])


moving.put_ranges.add_kernel("cuda", on_stream(move.put_ranges))
moving.repeat.add_kernel("cuda", on_stream(move.repeat))
moving.repeat_into.add_kernel("cuda", on_stream(move.repeat_into))
moving.take.add_kernel("cuda", on_stream(move.take))
moving.take_ranges.add_kernel("cuda", on_stream(move.take_ranges))
normalising.softmax.add_kernel("cuda", on_stream(compute.softmax))
normalising.softmax_into.add_kernel("cuda", on_stream(compute.softmax_into))
normalising.softmax_workspace.add_kernel("cuda", on_stream(compute.softmax_workspace))
numbering.item_positions.add_kernel("cuda", on_stream(move.item_positions))
ordering.argsort.add_kernel("cuda", on_stream(sorting.argsort))
ordering.sort.add_kernel("cuda", on_stream(sorting.sort))
reducing.reduce.add_kernel("cuda", on_stream(compute.reduce))
reducing.weighted_sum.add_kernel("cuda", on_stream(compute.weighted_sum))
scanning.scan.add_kernel("cuda", on_stream(compute.scan), compute.can_scan)
