"""The primitives for torch tensors, with gradients. Importing this imports torch.

The work is done by our CPU kernels, by our CUDA kernels if CuPy is there, or else in plain torch.
"""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any

import torch

from ragged._backend import cpu
from ragged._backend.protocol import check_not_broadcast
from ragged._backend.torch import bridge, differentiable, plain, ufuncs
from ragged._errors import BackendError
from ragged._types import Array, Dtype, HostArray

repeat, take, compress = differentiable.repeat, differentiable.take, differentiable.compress
take_ranges, put_ranges = differentiable.take_ranges, differentiable.put_ranges
take_within, sort = differentiable.take_within, differentiable.sort
softmax, softmax_workspace = differentiable.softmax, differentiable.softmax_workspace
reduce, cumsum = differentiable.reduce, differentiable.cumsum
offsets, elementwise = plain.offsets, ufuncs.elementwise


def to_device(array: Array, device: Any = None) -> Array:
    """An array of any back end as a tensor on that device: by default, where it is."""
    tensor = array if torch.is_tensor(array) else bridge.to_tensor(array)
    try:
        return tensor if device is None else tensor.to(torch.device(device))
    except (AssertionError, RuntimeError) as error:
        if isinstance(error, torch.OutOfMemoryError):
            raise
        raise BackendError(f"torch cannot use the device {device!r}: {error}") from error


def to_cupy(tensor: Array) -> Array:
    """A CuPy array if the tensor is on a GPU, and otherwise a NumPy one."""
    return (
        bridge.to_array(tensor, import_module("cupy").from_dlpack)
        if tensor.is_cuda
        else to_host(tensor)
    )


def using(array: Array) -> AbstractContextManager[None]:
    return nullcontext()


def from_host(array: HostArray, like: Array) -> Array:
    return to_device(array, like.device)


def to_host(array: Array) -> HostArray:
    host: HostArray = bridge.to_array(array.cpu())
    return host


def dtype_of(array: Array) -> Dtype:
    return bridge.numpy_dtype(array.dtype)


def astype(array: Array, dtype: Any, copy: bool) -> Array:
    return array.to(bridge.torch_dtype(dtype), copy=copy)


def empty(shape: tuple[int, ...], like: Array) -> Array:
    return like.new_empty(shape)


def arange(size: int, like: Array) -> Array:
    return torch.arange(size, device=like.device)


def memory_size(like: Array) -> int:
    if like.is_cuda:
        return int(torch.cuda.get_device_properties(like.device).total_memory)
    return cpu.memory_limit() if like.is_cpu else sys.maxsize


def check_writable(out: Array) -> None:
    check_not_broadcast(out.shape, out.stride())


def concatenate(arrays: Sequence[Array]) -> Array:
    return torch.cat(list(arrays))
