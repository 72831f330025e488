"""Runs any primitive on torch tensors, and gives its gradient to autograd."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NoReturn

import torch

from ragged._backend.cpu import CPU
from ragged._backend.primitives import AnyPrimitive, Backward, Spec
from ragged._backend.protocol import Backend
from ragged._backend.torch import bridge, engines, op_arguments
from ragged._core import first_array, is_torch, torch_tensors_in
from ragged._protocols.hooks import modes
from ragged._types import Array


def engine_for(tensor: Array) -> engines.Engine:
    """The kernels that can run on this tensor's device."""
    if tensor.is_cpu:
        return engines.ON_CPU
    return engines.on_cupy() if tensor.is_cuda and not torch.version.hip else engines.NO_KERNELS


def run(backend: Backend, primitive: AnyPrimitive, arguments: Sequence[Any]) -> Any:
    """Calls a kernel if the device has one, and else the portable definition, outside autograd."""
    kernel, when = engine_for(first_array(arguments)).get(primitive.name, (None, None))
    if kernel is not None and (when is None or when(*arguments)):
        return kernel(*arguments)
    with torch.no_grad():
        return primitive.portable(backend, *arguments)


def call(backend: Backend, primitive: AnyPrimitive, *arguments: Any) -> Any:
    """A primitive, with its gradient if one is being recorded."""
    if primitive.result is None:
        return _call_composite(backend, primitive, arguments)
    if modes.is_intercepted() and not modes.is_transformed():
        return _through_op(primitive, arguments)  # whose autograd step is `differentiate`
    if modes.is_tracked(torch_tensors_in(arguments)):
        return differentiate(backend, primitive, arguments)
    return run(backend, primitive, arguments)


def _call_composite(backend: Backend, primitive: AnyPrimitive, arguments: Sequence[Any]) -> Any:
    tensors = torch_tensors_in(arguments)
    has_kernel = primitive.name in engine_for(tensors[0])
    if not (has_kernel and all(map(bridge.is_plain, tensors))) or _is_watched(tensors):
        return primitive.portable(backend, *arguments)
    if primitive.overwrites:  # autograd does not see a kernel write
        torch.autograd.graph.increment_version(arguments[0])
    return run(backend, primitive, arguments)


def _is_watched(tensors: list[Array]) -> bool:
    return modes.is_intercepted() or modes.is_tracked(tensors)


def in_one_step(backend: Backend, steps: Callable[..., Any], /, *arguments: Any) -> Any:
    if numpy_can_stand_in(torch_tensors_in(arguments)):
        return engines.in_numpy(steps, CPU, *arguments)
    return steps(backend, *arguments)


def numpy_can_stand_in(tensors: list[Array]) -> bool:
    """Whether NumPy can view them all, and nothing has to see what is done with them."""
    for tensor in tensors:
        if not bridge.is_plain(tensor) or engine_for(tensor) is not engines.ON_CPU:
            return False
    return not _is_watched(tensors)


def differentiate(backend: Backend, primitive: AnyPrimitive, arguments: Sequence[Any]) -> Any:
    step = _Transformed if modes.is_transformed() else _Tracked
    specs = primitive.specs(backend, arguments)
    dtype = specs[0].dtype  # a result that has a gradient comes first
    if dtype.kind in "biu" and step is _Tracked:  # such as positions, which have none
        return _without_gradient(backend, primitive, arguments)
    if primitive.gradient is None:
        return primitive.portable(backend, *arguments)
    if dtype.itemsize == 2 and primitive.reads(*arguments) == "result":
        # The gradient needs the result as it was before being rounded to a short float.
        wide = [backend.at_least_float32(x) if is_torch(x) else x for x in arguments]
        if type(result := step.apply(backend, primitive, *wide)) is tuple:
            return tuple(map(backend.astype, result, [spec.dtype for spec in specs]))
        return backend.astype(result, dtype)
    return step.apply(backend, primitive, *arguments)


def _without_gradient(backend: Backend, primitive: AnyPrimitive, arguments: Sequence[Any]) -> Any:
    if modes.is_intercepted():
        with modes.below_autograd():
            return _through_op(primitive, arguments)
    result = run(backend, primitive, arguments)
    return result if type(result) is tuple else result.detach()  # a view could not be written to


@cache
def op_of(name: str) -> Any:
    return getattr(torch.ops.ragged, name).default


def _through_op(primitive: AnyPrimitive, arguments: Sequence[Any]) -> Any:
    result = op_of(primitive.name)(*op_arguments.to_op(arguments))
    count = op_arguments.result_count(primitive)
    return (*result, *[None] * (count - len(result))) if count else result


class _Tracked(torch.autograd.Function):  # type: ignore[misc]
    """One call of a primitive, as a step in autograd's graph."""

    @staticmethod
    def forward(context: Any, backend: Backend, primitive: AnyPrimitive, *arguments: Any) -> Array:
        result = _without_gradient(backend, primitive, arguments)
        _keep_for_backward(context, (backend, primitive, *arguments), result)
        return result

    @staticmethod
    def jvp(context: Any, *tangents: Array) -> NoReturn:
        raise NotImplementedError("ragged has no forward-mode derivatives; use backward or vjp")

    @staticmethod
    def backward(context: Any, *upstream: Array) -> tuple[Array | None, ...]:
        saved, count, arguments = context.saved_tensors, len(upstream), list(context.arguments)
        for place, array in zip(context.places, saved[count:], strict=True):
            if array is not None:
                arguments[place] = array
        if not modes.is_intercepted():  # if the forward pass was, it kept traced levels
            arguments = list(map(op_arguments.with_contents, arguments))
        needs_gradient = context.needs_input_grad[2:]
        wanted = [needs_gradient[place] for place in context.places]
        gradient, result = (upstream, saved[:count]) if count > 1 else (upstream[0], saved[0])
        backward = Backward(gradient, result, wanted)
        found = context.primitive.gradient(context.backend, backward, *arguments)
        gradients = dict(zip(context.places, found, strict=False))
        return None, None, *map(gradients.get, range(len(arguments)))


class _Transformed(_Tracked):
    """The same step in the form that `torch.func` needs, which is slower to call."""

    @staticmethod
    def forward(backend: Backend, primitive: AnyPrimitive, *arguments: Any) -> Array:  # type: ignore[override]
        return _without_gradient(backend, primitive, arguments)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Array) -> None:
        _keep_for_backward(context, inputs, output)


def _keep_for_backward(context: Any, inputs: tuple[Any, ...], result: Array) -> None:
    backend, primitive, *arguments = inputs
    reads = primitive.reads(*arguments)
    arrays = {i: x for i, x in enumerate(arguments) if is_torch(x)}
    saved = [x if reads == "arguments" else _copy_of_indices(x) for x in arrays.values()]
    results = result if type(result) is tuple else (result,)
    context.save_for_backward(*(results if reads == "result" else [None] * len(results)), *saved)
    context.backend, context.primitive, context.places = backend, primitive, list(arrays)
    for place, array in arrays.items():
        arguments[place] = Spec(array.shape, backend.dtype_of(array))
    context.arguments = arguments


def _copy_of_indices(array: Array) -> Array | None:
    """None for values. Indices and masks are copied, since the user may reuse their own."""
    return None if array.is_floating_point() or array.is_complex() else array.clone()
