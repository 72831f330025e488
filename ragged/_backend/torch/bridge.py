"""Shares memory between torch and NumPy or CuPy, and runs their primitives on torch tensors."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from ragged._backend import cpu
from ragged._backend.cuda_loader import load_cuda
from ragged._backend.dtypes import as_dtype
from ragged._errors import BackendError
from ragged._types import Array, Dtype


@cache
def numpy_dtype(dtype: Any) -> Dtype:
    try:
        return as_dtype(dtype)
    except TypeError:
        raise BackendError(f"values of dtype {dtype} are not supported") from None


@cache
def torch_dtype(dtype: Any) -> Any:
    found = dtype if isinstance(dtype, torch.dtype) else getattr(torch, np.dtype(dtype).name, None)
    if not isinstance(found, torch.dtype):
        raise BackendError(
            f"torch cannot hold values of dtype {dtype}; keep strings and objects in NumPy, "
            "and move their ids instead"
        )
    return found


def to_array(tensor: Any, share: Callable[[Any], Array] = torch.Tensor.numpy) -> Array:
    """The same memory, outside autograd. Not every library can exchange bfloat16 as such."""
    tensor = tensor.detach().resolve_conj().resolve_neg()
    if tensor.dtype == torch.bfloat16:
        return share(tensor.view(torch.int16)).view(numpy_dtype(tensor.dtype))
    return share(tensor)


def to_tensor(array: Array) -> Any:
    """The same memory, unless torch cannot share it."""
    dtype, is_host = torch_dtype(array.dtype), isinstance(array, np.ndarray)
    is_shareable = all(step >= 0 and step % array.itemsize == 0 for step in array.strides)
    if is_host and not (array.flags.writeable and array.flags.aligned and array.dtype.isnative):
        array = np.array(array, numpy_dtype(dtype), order="C")
    elif not is_shareable:
        array = array.copy()
    if dtype == torch.bfloat16:
        return to_tensor(array.view(np.int16)).view(dtype)
    # np.longlong is int64 too, but torch does not know every such twin.
    return torch.from_numpy(array.view(numpy_dtype(dtype))) if is_host else torch.from_dlpack(array)


@contextmanager
def _torchs_stream(device: Any) -> Iterator[None]:
    cuda, handle = import_module("cupy").cuda, torch.cuda.current_stream(device).cuda_stream
    stream = SimpleNamespace(__cuda_stream__=lambda: (0, handle))
    with cuda.Device(device.index), cuda.Stream.from_external(stream):
        yield


class Borrowed:
    """Another back end's primitives, taking and returning torch tensors."""

    def __init__(self, backend: Any, share: Callable[[Any], Array], context: Any) -> None:
        self.backend, self.share, self.context = backend, share, context

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def primitive(*arguments: Any) -> Any:
            with self.context(next(x for x in arguments if isinstance(x, torch.Tensor)).device):
                arrays = [
                    to_array(x, self.share) if isinstance(x, torch.Tensor) else x for x in arguments
                ]
                result = getattr(self.backend, name)(*arrays)
                return tuple(map(_back, result)) if isinstance(result, tuple) else _back(result)

        return primitive


def _back(result: Any) -> Any:
    return to_tensor(result) if hasattr(result, "dtype") else result


ON_CPU = Borrowed(cpu, torch.Tensor.numpy, nullcontext)


@cache
def on_cupy() -> Borrowed | None:
    try:
        return Borrowed(load_cuda(), import_module("cupy").from_dlpack, _torchs_stream)
    except BackendError:
        return None
