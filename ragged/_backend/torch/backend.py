"""The back end for torch tensors, with gradients."""

import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial, reduce
from importlib import import_module
from typing import Any

import torch

from ragged._backend.dtypes import FLOAT32, FLOAT64
from ragged._backend.primitives import AnyPrimitive, with_item_axes
from ragged._backend.protocol import Backend
from ragged._backend.torch import bridge, differentiable, functions, streams, ufuncs
from ragged._config import memory_limit
from ragged._core import Segments, is_torch, torch_tensors_in
from ragged._errors import BackendError
from ragged._lod.traced import is_traced, tensor_of
from ragged._protocols.hooks import modes
from ragged._types import Array, Dtype, HostArray

_SIGNED_TWINS = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
_SHORT_FLOATS = torch.float16, torch.bfloat16
_MAY_BE_AUTOCAST = {"cumsum", "log_softmax", "logsumexp", "prod", "softmax", "sum"}
_SCATTERS = {"prod": "prod", "max": "amax", "min": "amin"}


class TorchBackend(Backend):
    """The basics as torch spells them, and every primitive with its gradient."""

    kind, xp = "torch", torch

    elementwise = ufuncs.elementwise
    in_one_step = differentiable.in_one_step
    call_numpy = functions.call_numpy

    def dispatch(self, primitive: AnyPrimitive) -> Callable[..., Array]:
        return primitive.kernel_or(partial(differentiable.call, self, primitive), self.kind)

    def to_device(self, array: Array, device: Any) -> Array:
        """An array of any back end as a tensor on that device or, with None, where it is."""
        tensor = array if is_torch(array) else bridge.to_tensor(array)
        return tensor if device is None else self.converted(tensor, (device,), {})

    def converted(self, array: Array, arguments: tuple[Any, ...], options: dict[str, Any]) -> Array:
        """An array of any back end as a tensor, after `Tensor.to` with these arguments."""
        tensor = array if is_torch(array) else bridge.to_tensor(array)
        try:
            return tensor.to(*arguments, **options)
        except (AssertionError, RuntimeError) as error:
            if isinstance(error, torch.OutOfMemoryError):
                raise
            device = arguments[0] if arguments else options.get("device")
            raise BackendError(f"torch cannot use the device {device!r}: {error}") from error

    def to_cupy(self, tensor: Array) -> Array:
        """A CuPy array if the tensor is on a GPU, and otherwise a NumPy one."""
        if tensor.is_cuda:
            return bridge.to_array(tensor, import_module("cupy").from_dlpack)
        return self.to_host(tensor)

    def from_host(self, array: HostArray, like: Array) -> Array:
        if like.is_cpu or modes.is_intercepted():
            return self.to_device(array, None if like.is_cpu else like.device)
        return streams.stream_of(like).upload(array)

    def to_host(self, array: Array) -> HostArray:
        return bridge.to_host(array)

    def offsets(self, segments: Segments, like: Array) -> Array:
        if is_traced(segments):
            return tensor_of(segments).to(like.device, non_blocking=like.is_cuda)
        # A tensor that is made under a tracer or a transform is of no use later, so is not cached.
        if modes.is_intercepted() or modes.is_transformed():
            return self.from_host(segments.offsets, like)
        return streams.offsets_on(streams.stream_of(like), segments, "int64")

    def memory_size(self, like: Array) -> int:
        if like.is_cuda:
            return int(torch.cuda.get_device_properties(like.device).total_memory)
        return memory_limit() if like.is_cpu else sys.maxsize

    def is_tracked(self, *arguments: object) -> bool:
        return modes.is_tracked(torch_tensors_in(arguments))

    def autocast(self, arrays: list[Array]) -> list[Array]:
        if not _is_autocast(arrays[0]) or not all(array.is_floating_point() for array in arrays):
            return arrays
        widest = reduce(torch.promote_types, (array.dtype for array in arrays))
        return [array.to(widest) for array in arrays]

    def autocast_for(self, function: str, values: Array) -> Array:
        if values.dtype not in _SHORT_FLOATS or function not in _MAY_BE_AUTOCAST:
            return values
        if not _is_autocast(values):
            return values
        # Each kind of device has a list of its own, so ask torch, with a call on no elements.
        return values.to(getattr(torch, function)(values.new_empty((0, 1)), 1).dtype)

    def matmul_dtype(self, dtype: Dtype, like: Array) -> Dtype:
        if dtype == FLOAT64 or not _is_autocast(like):
            return dtype
        return bridge.numpy_dtype(torch.get_autocast_dtype(like.device.type))

    def matmul(self, a: Array, b: Array) -> Array:
        with torch.autocast(a.device.type, enabled=False) if _is_autocast(a) else nullcontext():
            return a @ b

    def dtype_of(self, array: Array) -> Dtype:
        return bridge.numpy_dtype(array.dtype)

    def widest_float(self, like: Array) -> Dtype:
        return FLOAT64 if like.is_cpu or like.is_cuda else FLOAT32

    def astype(self, array: Array, dtype: Dtype | type, copy: bool = False) -> Array:
        wanted = bridge.torch_dtype(dtype)
        return array if wanted is array.dtype and not copy else array.to(wanted, copy=copy)

    def empty(self, shape: tuple[int, ...], like: Array) -> Array:
        return like.new_empty(shape)

    def arange(self, size: int, like: Array) -> Array:
        return torch.arange(size, device=like.device)

    def concatenate(self, arrays: Sequence[Array]) -> Array:
        return torch.cat(arrays)

    def owners(self, segments: Segments, like: Array) -> Array:
        lengths = self.offsets(segments, like).diff()
        return torch.repeat_interleave(lengths, output_size=segments.total)

    def take_along(self, values: Array, rows: Array) -> Array:
        return _as_before(_indexable(values).gather(0, rows), values)

    def get_rows(self, values: Array, rows: Array) -> Array:
        return _as_before(_indexable(values)[rows], values)

    def put_rows(self, base: Array, rows: Array, values: Array) -> None:
        _indexable(base).index_put_((rows,), _indexable(values))

    def combine_rows(self, how: str, values: Array, rows: Array, count: int) -> Array:
        result = values.new_full((count, *values.shape[1:]), how == "prod")
        if how == "sum":
            return result.index_add_(0, rows, values)
        rows = with_item_axes(rows, values).expand_as(values)
        return result.scatter_reduce_(0, rows, values, _SCATTERS[how], include_self=False)


def _is_autocast(like: Array) -> bool:
    kind = like.device.type
    return bool(torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind))


def _indexable(tensor: Array) -> Array:
    """torch cannot gather or assign wide unsigned integers, so their bits go as signed ones."""
    return tensor.view(_SIGNED_TWINS[tensor.dtype]) if tensor.dtype in _SIGNED_TWINS else tensor


def _as_before(taken: Array, values: Array) -> Array:
    """Undoes `_indexable`. A needless view would cut the gradient."""
    return taken if taken.dtype == values.dtype else taken.view(values.dtype)


TORCH = TorchBackend()
