"""Runs any primitive on torch tensors, and gives autograd the gradient from its record."""

from collections.abc import Sequence
from typing import Any

import torch

from ragged._backend.primitives import Backward, Primitive, Spec
from ragged._backend.protocol import Backend
from ragged._backend.torch import bridge
from ragged._types import Array


def engine_for(tensor: Array) -> bridge.Engine:
    """The kernels that can run on this tensor's device."""
    if tensor.is_cpu:
        return bridge.ON_CPU
    return bridge.on_cupy() if tensor.is_cuda and not torch.version.hip else bridge.NO_KERNELS


def run(backend: Backend, name: str, arguments: Sequence[Any]) -> Any:
    """Calls a kernel if the device has one, and else the portable definition, outside autograd."""
    first = next(x for x in arguments if isinstance(x, torch.Tensor))
    engine = engine_for(first)
    if name in engine.kernels:
        return engine.run(name, arguments, first.device)
    with torch.no_grad():
        return getattr(Backend, name)(backend, *arguments)  # the base class has the definitions


def call(backend: Backend, record: Primitive, *arguments: Any) -> Any:
    """A primitive, with its gradient if one is being recorded."""
    if not backend.is_tracked(*arguments):
        return run(backend, record.name, arguments)
    dtype = record.result(backend, *arguments)[0].dtype
    if dtype.kind in "biu":  # such as positions, which have no gradient
        return run(backend, record.name, arguments)
    if record.gradient is None:
        return record.portable(backend, *arguments)
    if dtype.itemsize == 2 and record.reads(*arguments) == "result":
        # The gradient needs the result as it was before being rounded to a short float.
        wide = [backend.at_least_float32(x) if torch.is_tensor(x) else x for x in arguments]
        return backend.astype(_Tracked.apply(backend, record, *wide), dtype)
    return _Tracked.apply(backend, record, *arguments)


def call_into(backend: Backend, name: str, out: Array, *arguments: Any) -> None:
    """Lets a kernel write straight to `out`, unless autograd has to record the write."""
    if backend.is_tracked(out, *arguments):
        getattr(Backend, name)(backend, out, *arguments)
    else:
        run(backend, name, (out, *arguments))
        torch.autograd.graph.increment_version(out)  # autograd does not see a kernel write


class _Tracked(torch.autograd.Function):  # type: ignore[misc]
    """One call of a primitive, as a step in autograd's graph."""

    @staticmethod
    def forward(context: Any, backend: Backend, record: Primitive, *arguments: Any) -> Array:
        result = run(backend, record.name, arguments).detach()  # a view could not be written to
        reads = record.reads(*arguments)
        arrays = {i: x for i, x in enumerate(arguments) if isinstance(x, torch.Tensor)}
        saved = [x if reads == "arguments" else _copy_of_indices(x) for x in arrays.values()]
        context.save_for_backward(result if reads == "result" else None, *saved)
        context.backend, context.record, context.places = backend, record, list(arrays)
        context.arguments = list(arguments)
        for place, array in arrays.items():
            context.arguments[place] = Spec(array.shape, backend.dtype_of(array))
        return result

    @staticmethod
    def backward(context: Any, upstream: Array) -> tuple[Array | None, ...]:
        (result, *saved), arguments = context.saved_tensors, list(context.arguments)
        for place, array in zip(context.places, saved, strict=True):
            if array is not None:
                arguments[place] = array
        needs_gradient = context.needs_input_grad[2:]
        backward = Backward(upstream, result, [needs_gradient[place] for place in context.places])
        found = context.record.gradient(context.backend, backward, *arguments)
        gradients = dict(zip(context.places, found, strict=False))
        return None, None, *map(gradients.get, range(len(arguments)))


def _copy_of_indices(array: Array) -> Array | None:
    """None for values. Indices and masks are copied, since the user may reuse their own."""
    return None if array.is_floating_point() or array.is_complex() else array.clone()
