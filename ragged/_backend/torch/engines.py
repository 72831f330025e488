"""Runs the kernels of NumPy's and CuPy's back ends on torch tensors."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import torch

from ragged._backend.cpu import CPU
from ragged._backend.cuda_loader import load_cuda
from ragged._backend.primitives import PRIMITIVES
from ragged._backend.protocol import Backend
from ragged._backend.torch.bridge import to_array, to_tensor, torch_dtype
from ragged._core import converted_if_torch, is_array
from ragged._errors import BackendError
from ragged._types import Array

# The memory that torch has lent to CuPy, by its address.
_LENT: WeakValueDictionary[int, Any] = WeakValueDictionary()


@contextmanager
def _torchs_stream(device: Any) -> Iterator[None]:
    """Within this, CuPy works on the stream that torch is using, so neither need wait."""
    cuda, handle = import_module("cupy").cuda, torch.cuda.current_stream(device).cuda_stream
    stream = SimpleNamespace(__cuda_stream__=lambda: (0, handle))
    with cuda.Device(device.index), cuda.Stream.from_external(stream):
        yield


@contextmanager
def _as_part_of_torch(device: Any) -> Iterator[None]:
    """Within this, torch allocates for CuPy, so that its memory tools know of every result."""
    cuda = import_module("cupy").cuda

    def allocate(size: int) -> Any:
        block = torch.empty(size, dtype=torch.uint8, device=device)
        _LENT[block.data_ptr()] = block
        memory = cuda.UnownedMemory(block.data_ptr(), size, block, cuda.Device().id)
        return cuda.MemoryPointer(memory, 0)

    with _torchs_stream(device), cuda.using_allocator(allocate):
        yield


def _in_torchs_memory(array: Array) -> Any:
    """A tensor on the storage that was lent. `record_stream` ignores one from DLPack."""
    block = _LENT.get(array.data.ptr)
    if block is None or not array.size or not array.flags.c_contiguous:
        return to_tensor(array)
    tensor = block.new_empty(0, dtype=torch_dtype(array.dtype))
    return tensor.set_(block.untyped_storage(), 0, array.shape)


class Engine(NamedTuple):
    """The kernels of another back end, lent to the torch tensors on one kind of device."""

    kernels: dict[str, Callable[..., Any]]
    share: Callable[[Any], Array] = to_array  # views a tensor as that back end's array
    take_back: Callable[[Array], Any] = to_tensor  # views one of its results as a tensor
    context: Callable[[Any], AbstractContextManager[object]] | None = None  # given the device

    def run(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        """A function of that back end's arrays, on tensors."""
        arrays = converted_if_torch(self.share, arguments)
        result = function(*arrays)
        if result is arrays[0]:  # as from `put_ranges`
            return arguments[0]
        if type(result) is tuple:
            return tuple([self.take_back(x) if is_array(x) else x for x in result])
        return self.take_back(result) if is_array(result) else result


def _kernels_of(backend: Backend) -> dict[str, Callable[..., Any]]:
    return {name: p.__get__(backend) for name, p in PRIMITIVES.items() if backend.kind in p.kernels}


ON_CPU, NO_KERNELS = Engine(_kernels_of(CPU)), Engine({})


@cache
def on_cupy() -> Engine:
    try:
        kernels = _kernels_of(load_cuda())
    except BackendError:
        return NO_KERNELS
    share = partial(to_array, share=import_module("cupy").from_dlpack)
    return Engine(kernels, share, _in_torchs_memory, _as_part_of_torch)
