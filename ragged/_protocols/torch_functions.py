"""`__torch_function__`: dispatches torch's functions and `Tensor`'s methods to their rules."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.overrides import resolve_name

from ragged._backend import is_torch
from ragged._errors import BackendError
from ragged._protocols import advice
from ragged._protocols.call import Call, Key, MixesItems
from ragged._protocols.layers import refuse_the_calling_layer
from ragged._protocols.table import ONLY_TORCH, rules_of
from ragged._tensor.base import values_of
from ragged._tensor.tensor import RaggedTensor

_NAMESPACES = "torch", "torch.nn.functional", "torch.special", "torch.linalg", "torch.Tensor"
RULES = rules_of(torch, _NAMESPACES, ONLY_TORCH)
NAMES = {function: dotted for dotted, (function, _) in reversed(RULES.items())}

_AS_THOSE_OF_THE_VALUES = ("is_cpu", "is_cuda", "is_nested", "requires_grad")
_FOR_THE_VALUES = ("backward", "data_ptr", "element_size", "grad", "grad_fn", "item", "retain_grad")


def name_of(function: Callable[..., Any]) -> str:
    """The full name of one of torch's functions."""
    return str(NAMES.get(function) or resolve_name(function) or function.__name__)


def call_by_name(name: str, /, *arguments: Any, **options: Any) -> Any:
    try:
        return _follow_rule(name, arguments, options)
    except TypeError:
        refuse_the_calling_layer()
        raise


def _follow_rule(name: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if name not in RULES:
        raise TypeError(advice.for_torch_function(name))
    function, rule = RULES[name]
    by_key: dict[Key, Any] = dict(enumerate(arguments))
    by_key.update(options)
    call = Call(function, name, by_key)
    if not call.tensors:  # the tensor is deeper in the arguments than any rule looks
        raise TypeError(advice.for_torch_function(name))
    if not all(map(is_torch, map(values_of, call.operands))):
        raise BackendError(
            f"{name} needs all its operands in torch: move a RaggedTensor with x.to('torch'), or "
            "have collate do it with backend='torch'"
        )
    if options.get("out") is not None:
        raise call.refusal("takes no out= beside a RaggedTensor; use its result")
    try:
        return rule(call)
    except MixesItems as error:
        raise advice.for_torch_axis(call, error) from None


def attribute(x: RaggedTensor, name: str) -> Any:
    """What code that was written for a dense tensor expects of `x`, whose values are torch's."""
    if name in _AS_THOSE_OF_THE_VALUES:
        return getattr(x.values, name)
    if name == "ndim":
        return x.values.ndim + x.depth
    if name == "dim":
        return lambda: x.values.ndim + x.depth
    if name == "size":
        return partial(_size, x)
    if has_method(name):
        return partial(call_method, name, x)
    if name in _FOR_THE_VALUES or name.startswith(("new_", "register_")):
        raise advice.no_attribute(name, f"use x.values.{name}")
    instead = advice.for_method(x, name)
    if not instead and callable(getattr(torch.Tensor, name, None)):
        raise AttributeError(advice.for_torch_function(f"torch.Tensor.{name}"))
    raise advice.no_attribute(name, instead)


def _size(x: RaggedTensor, dim: int | None = None) -> Any:
    size = x.shape if dim is None else x.shape[dim]
    if size is None:
        refuse_the_calling_layer()
        raise TypeError(
            f"axis {dim} of a RaggedTensor has no one size, and what works along it would mix "
            "items; x.lengths() gives the lengths, and ragged.positions(x) each item's place"
        )
    return size


def has_method(name: str) -> bool:
    return f"torch.Tensor.{name}" in RULES


def call_method(name: str, /, *arguments: Any, **options: Any) -> Any:
    return call_by_name(f"torch.Tensor.{name}", *arguments, **options)
