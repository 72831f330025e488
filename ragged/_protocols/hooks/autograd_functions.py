"""Lets a `torch.autograd.Function` take and return ragged tensors.

Autograd looks only for dense tensors among a Function's arguments, and offers no hook. Left alone,
it would never call the Function's `backward`. So autograd is given the values, while `forward` and
`backward` are given whole tensors, on which a step that would mix items is still refused.
"""

import gc
import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial, wraps
from types import BuiltinMethodType, MethodType, ModuleType
from typing import Any, NoReturn

import torch
from torch.autograd.function import Function, once_differentiable

from ragged._lod import NO_LEVELS, LoD
from ragged._protocols.hooks import modes
from ragged._protocols.hooks.patching import patch, private, replace
from ragged._tensor.base import lod_of, values_of
from ragged._tensor.tensor import RaggedTensor, tensor_or_array

_ONCE_DIFFERENTIABLE = once_differentiable(print).__code__  # of whatever has that decorator
# A transform has already seen the user's Function, and leaves the subclasses of this one alone.
_SINGLE_LEVEL: Any = Function.__base__ if type(Function.__base__) is type(Function) else Function


def patch_apply(_: ModuleType) -> None:
    # `Function.apply` ends by calling this one, even through an alias made before we were imported.
    with suppress(NotImplementedError):
        _replace_apply("torch.autograd:Function.__base__", lambda: False)
    # But from torch 2.15 that one gets only the calls that a transform makes.
    if not _SeesOurContext.apply(RaggedTensor([], LoD.from_lengths([0]))):
        _replace_apply("torch.autograd:Function", modes.is_transformed)
        _renew_aliases()


def _replace_apply(owner: str, is_left_alone: Callable[[], bool]) -> None:
    bind = inspect.getattr_static(private(owner), "apply").__get__

    def apply(function: Any, /, *arguments: Any, **options: Any) -> Any:
        if is_left_alone():
            return bind(None, function)(*arguments, **options)
        return _apply(bind, function, arguments, options)

    replace(f"{owner}.apply", classmethod(apply))


def _renew_aliases() -> None:
    """Such as `reverse = Reverse.apply`. One that is no module's global can only be refused."""
    for module in [m for name, m in sys.modules.copy().items() if name.split(".")[0] != "torch"]:
        members = vars(module) if type(module) is ModuleType else {}
        members |= {name: x.__self__.apply for name, x in members.copy().items() if _is_stale(x)}
    for function in {x.__self__ for x in gc.get_objects() if _is_stale(x)}:
        if function.__module__.split(".")[0] not in ("torch", "ragged"):
            function.forward = staticmethod(_refusing_ragged(function.forward))


def _is_stale(x: Any) -> bool:
    is_bound = type(x) is BuiltinMethodType or type(x) is MethodType
    if not (is_bound and type(x.__self__) is type(Function) and x.__name__ == "apply"):
        return False
    return bool(x != x.__self__.apply)


def _refusing_ragged(forward: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(forward)
    def refusing(*arguments: Any, **options: Any) -> Any:
        if _has_ragged(arguments):
            raise TypeError(
                f"this alias of the apply of {forward.__qualname__} would skip the backward of a "
                "RaggedTensor; import ragged before it is made"
            )
        return forward(*arguments, **options)

    vars(refusing)["for_ragged"] = forward
    return refusing


class _SeesOurContext(Function):  # type: ignore[misc]
    forward = staticmethod(lambda context, _: isinstance(context, _Context))


def patch_custom_fwd(_: ModuleType) -> None:
    """With `cast_inputs=`, it would turn a ragged tensor into a generator."""
    patch(
        "torch.amp.autocast_mode:_cast",
        lambda usual, x, *options: tensor_or_array(usual(values_of(x), *options), lod_of(x)),
    )


def _apply(bind: Callable[..., Any], function: Any, arguments: Any, options: dict[str, Any]) -> Any:
    """`bind(None, function)` is torch's own `apply` for that class."""
    if function.__module__ == "torch.utils.checkpoint" and callable(arguments[0]):
        # A reentrant checkpoint needs dense tensors itself, and hands them on to the user's block.
        block, keeps_random_state, *inputs = arguments
        call = _Call(inputs)
        arguments = partial(call.run, block), keeps_random_state, *map(values_of, inputs)
        return call.ragged_result(bind(None, function)(*arguments))
    if not _has_ragged((*arguments, *options.values())):
        result = bind(None, function)(*arguments, **options)
        if _has_ragged(_as_tuple(result)) and _needs_gradient(arguments):
            raise TypeError(
                f"{function.__name__} makes a RaggedTensor of dense arguments, and autograd would "
                "not follow it; return its .values, and call with_values on the result of apply"
            )
        return result
    if options:  # autograd knows arguments by their positions
        forward = function.forward if _has_setup(function) else partial(function.forward, None)
        bound = inspect.signature(forward).bind(*arguments, **options)
        bound.apply_defaults()
        arguments, options = bound.args, bound.kwargs
    call = _Call(arguments)
    values = map(values_of, arguments)
    return call.ragged_result(_apply_on_values(*values, (function, options, call)))


class _Call:
    """The LoDs of one call's arguments and results, which autograd does not carry."""

    def __init__(self, arguments: Iterable[Any]) -> None:
        self.input_lods = list(map(lod_of, arguments))
        self.output_lods: list[LoD] = []
        self.saved_lods: list[LoD] = []

    def run(self, function: Callable[..., Any], *values: Any) -> Any:
        """Calls a function of ragged tensors as a function of their values."""
        result = function(*_with_lods(values, self.input_lods))
        self.output_lods = list(map(lod_of, _as_tuple(result)))
        return _without_lods(result)

    def ragged_result(self, result: Any) -> Any:
        if all(lod is NO_LEVELS for lod in self.output_lods):
            return result
        outputs = _with_lods(_as_tuple(result), self.output_lods)
        return outputs if isinstance(result, tuple) else outputs[0]


class _OnValues(_SINGLE_LEVEL):  # type: ignore[misc]
    """Stands in for the user's Function. Its last argument is that, its keywords and a `_Call`."""

    @staticmethod
    def forward(context: Any, *arguments: Any) -> Any:
        *values, (function, options, call) = arguments
        context.ragged_function, context.ragged_call = function, call

        own = getattr(function.forward, "for_ragged", function.forward)

        def forward(*inputs: Any) -> Any:
            if not _has_setup(function):
                return own(_Context(context), *inputs, **options)
            result = own(*inputs, **options)
            function.setup_context(_Context(context), inputs, result)
            return result

        return call.run(forward, *values)

    @staticmethod
    def backward(context: Any, *upstream: Any) -> tuple[Any, ...]:
        function, lods = context.ragged_function, context.ragged_call.output_lods
        backward = function.backward if function.vjp is Function.vjp else function.vjp

        def on_values(_: object, *upstream: Any) -> Any:
            return _without_lods(backward(_Context(context), *_with_lods(upstream, lods)))

        if getattr(backward, "__code__", None) is _ONCE_DIFFERENTIABLE:
            on_values = once_differentiable(on_values)  # which guards only dense gradients
        gradients = _as_tuple(on_values(context, *upstream))
        if len(gradients) < (count := len(context.ragged_call.input_lods)):
            raise RuntimeError(
                f"{function.__name__}.backward must return {count} gradients, not {len(gradients)}"
            )
        return *gradients, None

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> NoReturn:
        raise NotImplementedError("ragged has no forward-mode derivatives; use backward or vjp")


_apply_on_values = _OnValues.apply  # as it is before the patch


class _Context:
    """Autograd's `ctx`, with ragged tensors wherever that takes or gives dense ones."""

    def __init__(self, context: Any) -> None:
        vars(self)["_context"] = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._context, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._context, name)

    @property
    def needs_input_grad(self) -> tuple[bool, ...]:
        return tuple(self._context.needs_input_grad[:-1])

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        return _with_lods(self._context.saved_tensors, self.ragged_call.saved_lods)

    def save_for_backward(self, *tensors: Any) -> None:
        self.ragged_call.saved_lods = list(map(lod_of, tensors))
        self._context.save_for_backward(*map(values_of, tensors))

    def save_for_forward(self, *tensors: Any) -> None:
        self._context.save_for_forward(*map(values_of, tensors))

    def mark_dirty(self, *tensors: Any) -> None:
        self._context.mark_dirty(*map(values_of, tensors))

    def mark_non_differentiable(self, *tensors: Any) -> None:
        self._context.mark_non_differentiable(*map(values_of, tensors))


def _has_setup(function: Any) -> bool:
    """Whether it is of the kind whose `forward` takes no `ctx`."""
    return function.setup_context is not Function.setup_context


def _has_ragged(objects: Iterable[object]) -> bool:
    for x in objects:  # noqa: SIM110 (a loop is quicker, and every Function in the process pays)
        if isinstance(x, RaggedTensor):
            return True
    return False


def _needs_gradient(arguments: Iterable[Any]) -> bool:
    is_tracked = any(torch.is_tensor(x) and x.requires_grad for x in arguments)
    return is_tracked and bool(torch.is_grad_enabled())


def _as_tuple(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def _without_lods(result: Any) -> Any:
    return tuple(map(values_of, result)) if isinstance(result, tuple) else values_of(result)


def _with_lods(values: Sequence[Any], lods: Sequence[LoD]) -> tuple[Any, ...]:
    pairs = zip(values, lods, strict=True)
    return tuple(None if x is None else tensor_or_array(x, lod) for x, lod in pairs)
