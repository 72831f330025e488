"""Runs any primitive on torch tensors, and gives autograd the gradient from its record."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NoReturn

import torch

from ragged._backend.cpu import CPU
from ragged._backend.primitives import Backward, Primitive, Spec
from ragged._backend.protocol import Backend
from ragged._backend.torch import bridge, engines, op_arguments
from ragged._core import is_torch, torch_tensors_in
from ragged._protocols.hooks import modes
from ragged._types import Array


def engine_for(tensor: Array) -> engines.Engine:
    """The kernels that can run on this tensor's device."""
    if tensor.is_cpu:
        return engines.ON_CPU
    return engines.on_cupy() if tensor.is_cuda and not torch.version.hip else engines.NO_KERNELS


def run(backend: Backend, name: str, arguments: Sequence[Any]) -> Any:
    """Calls a kernel if the device has one, and else the portable definition, outside autograd."""
    first = torch_tensors_in(arguments)[0]
    engine = engine_for(first)
    if name not in engine.kernels:
        with torch.no_grad():
            return getattr(Backend, name)(backend, *arguments)  # the base class has the definitions
    if engine.context is None:
        return engine.run(engine.kernels[name], arguments)
    with engine.context(first.device):
        return engine.run(engine.kernels[name], arguments)


def call(backend: Backend, record: Primitive, *arguments: Any) -> Any:
    """A primitive, with its gradient if one is being recorded."""
    if modes.is_intercepted() and not modes.is_transformed():
        return _through_op(record, arguments)  # whose autograd step is `differentiate`
    if modes.is_tracked(torch_tensors_in(arguments)):
        return differentiate(backend, record, arguments)
    return run(backend, record.name, arguments)


def in_one_step(backend: Backend, steps: Callable[..., Any], /, *arguments: Any) -> Any:
    if numpy_can_stand_in(torch_tensors_in(arguments)):
        return engines.ON_CPU.run(steps, (CPU, *arguments))
    return steps(backend, *arguments)


def numpy_can_stand_in(tensors: list[Array]) -> bool:
    """Whether NumPy can view them all, and nothing has to see what is done with them."""
    for tensor in tensors:
        if not bridge.is_plain(tensor) or engine_for(tensor) is not engines.ON_CPU:
            return False
    return not (modes.is_intercepted() or modes.is_tracked(tensors))


def differentiate(backend: Backend, record: Primitive, arguments: Sequence[Any]) -> Any:
    step = _Transformed if modes.is_transformed() else _Tracked
    dtype = record.result(backend, *arguments)[0].dtype
    if dtype.kind in "biu" and step is _Tracked:  # such as positions, which have no gradient
        return _without_gradient(backend, record, arguments)
    if record.gradient is None:
        return record.portable(backend, *arguments)
    if dtype.itemsize == 2 and record.reads(*arguments) == "result":
        # The gradient needs the result as it was before being rounded to a short float.
        wide = [backend.at_least_float32(x) if is_torch(x) else x for x in arguments]
        return backend.astype(step.apply(backend, record, *wide), dtype)
    return step.apply(backend, record, *arguments)


def _without_gradient(backend: Backend, record: Primitive, arguments: Sequence[Any]) -> Any:
    if modes.is_intercepted():
        with modes.below_autograd():
            return _through_op(record, arguments)
    result = run(backend, record.name, arguments)
    return result if type(result) is tuple else result.detach()  # a view could not be written to


@cache
def op_of(name: str) -> Any:
    return getattr(torch.ops.ragged, name).default


def _through_op(record: Primitive, arguments: Sequence[Any]) -> Any:
    result = op_of(record.name)(*op_arguments.to_op(arguments))
    count = op_arguments.result_count(record)
    return (*result, *[None] * (count - len(result))) if count else result


def call_into(backend: Backend, name: str, out: Array, *arguments: Any) -> None:
    """Lets a kernel write straight to `out`, unless autograd or a tracer has to see the write."""
    if backend.is_tracked(out, *arguments) or modes.is_intercepted():
        getattr(Backend, name)(backend, out, *arguments)
    else:
        run(backend, name, (out, *arguments))
        torch.autograd.graph.increment_version(out)  # autograd does not see a kernel write


class _Tracked(torch.autograd.Function):  # type: ignore[misc]
    """One call of a primitive, as a step in autograd's graph."""

    @staticmethod
    def forward(context: Any, backend: Backend, record: Primitive, *arguments: Any) -> Array:
        result = _without_gradient(backend, record, arguments)
        _keep_for_backward(context, (backend, record, *arguments), result)
        return result

    @staticmethod
    def jvp(context: Any, *tangents: Array) -> NoReturn:
        raise NotImplementedError("ragged has no forward-mode derivatives; use backward or vjp")

    @staticmethod
    def backward(context: Any, upstream: Array) -> tuple[Array | None, ...]:
        (result, *saved), arguments = context.saved_tensors, list(context.arguments)
        for place, array in zip(context.places, saved, strict=True):
            if array is not None:
                arguments[place] = array
        if not modes.is_intercepted():  # if the forward pass was, it kept traced levels
            arguments = list(map(op_arguments.with_contents, arguments))
        needs_gradient = context.needs_input_grad[2:]
        backward = Backward(upstream, result, [needs_gradient[place] for place in context.places])
        found = context.record.gradient(context.backend, backward, *arguments)
        gradients = dict(zip(context.places, found, strict=False))
        return None, None, *map(gradients.get, range(len(arguments)))


class _Transformed(_Tracked):
    """The same step in the form that `torch.func` needs, which is slower to call."""

    @staticmethod
    def forward(backend: Backend, record: Primitive, *arguments: Any) -> Array:  # type: ignore[override]
        return _without_gradient(backend, record, arguments)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Array) -> None:
        _keep_for_backward(context, inputs, output)


def _keep_for_backward(context: Any, inputs: tuple[Any, ...], result: Array) -> None:
    backend, record, *arguments = inputs
    reads = record.reads(*arguments)
    arrays = {i: x for i, x in enumerate(arguments) if is_torch(x)}
    saved = [x if reads == "arguments" else _copy_of_indices(x) for x in arrays.values()]
    context.save_for_backward(result if reads == "result" else None, *saved)
    context.backend, context.record, context.places = backend, record, list(arrays)
    for place, array in arrays.items():
        arguments[place] = Spec(array.shape, backend.dtype_of(array))
    context.arguments = arguments


def _copy_of_indices(array: Array) -> Array | None:
    """None for values. Indices and masks are copied, since the user may reuse their own."""
    return None if array.is_floating_point() or array.is_complex() else array.clone()
