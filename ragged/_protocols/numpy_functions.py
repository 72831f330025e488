"""`__array_function__`: dispatches a NumPy function of a ragged tensor to its rule."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from ragged._backend import CPU, backend_of
from ragged._convert.narrowing import check_in_range
from ragged._core import need_no_reading
from ragged._errors import AlignmentError
from ragged._lod.alignment import check_same_structure
from ragged._protocols import advice, rules
from ragged._protocols.call import Call, Key, MixesItems, pointwise
from ragged._protocols.table import ONLY_NUMPY, rules_of
from ragged._tensor.elementwise import read_operands
from ragged._tensor.tensor import RaggedTensor
from ragged._types import LISTS

RULES = {
    function: (name, rule)
    for name, (function, rule) in rules_of(np, ("np", "np.linalg"), ONLY_NUMPY).items()
    if not isinstance(function, np.ufunc)
}
# Before NumPy 2.4, these have no signature.
_WRITTEN_IN_C: dict[Callable[..., Any], str] = {
    np.concatenate: "arrays axis out",
    np.empty_like: "prototype dtype order subok shape",
    np.where: "condition x y",
}
_TAKE_OPERANDS = pointwise, rules.numpy_full_like, rules.numpy_where, rules.on_text


def call_function(
    function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]
) -> Any:
    if function not in RULES:
        raise advice.for_numpy_function(function, arguments, options)
    name, rule = RULES[function]
    by_key = _by_key(function, arguments, options)
    out = by_key.pop("out", None)
    if rule in _TAKE_OPERANDS:
        _read_operands(by_key)
    elif isinstance(by_key[0], RaggedTensor) and function in (np.concatenate, np.stack):
        return function(list(by_key[0]), *arguments[1:], **options)  # its sequences
    call = Call(function, name, by_key)
    if not call.tensors:
        raise call.refusal("cannot write to a RaggedTensor unless it is also given one to read")
    if by_key.get("shape") is not None:
        raise call.refusal("takes no shape= beside a RaggedTensor; see x.with_values")
    if not name.endswith("_like") and ".nan" not in name:  # which do not cast every value
        _check_dtype_holds_operands(function, call)
    if (backend := backend_of(*call.operands)) is not CPU or function is np.isin:
        call.function = partial(backend.call_numpy, function, call.tensors[0].values)
    try:
        result = rule(call)
    except MixesItems as error:
        raise advice.for_numpy_function(function, arguments, options, error.axis) from None
    return result if out is None else _written(call, result, out)


def _check_dtype_holds_operands(function: Callable[..., Any], call: Call) -> None:
    dtype = call.arguments.get("dtype", call.arguments.get(_key_of_dtype(function)))
    if dtype is not None:
        for x in call.tensors:
            check_in_range(x.values, x.lod, dtype)


@cache
def _key_of_dtype(function: Callable[..., Any]) -> Key:
    return dict(zip(_parameters(function), _keys_of(function), strict=True)).get("dtype", "dtype")


def _by_key(
    function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]
) -> dict[Key, Any]:
    """The first argument goes by position, and all those from `out` or `shape` on by keyword."""
    keys = _keys_of(function)
    by_key = dict(zip(keys, arguments, strict=False), **options)
    return by_key if arguments else {0: by_key.pop(_parameters(function)[0]), **by_key}


@cache
def _keys_of(function: Callable[..., Any]) -> tuple[Key, ...]:
    names = _parameters(function)
    count = next((i for i, name in enumerate(names) if name in ("out", "shape")), len(names))
    return (*range(count), *names[count:])


def _parameters(function: Callable[..., Any]) -> list[str]:
    if function in _WRITTEN_IN_C:
        return _WRITTEN_IN_C[function].split()
    return list(inspect.signature(function).parameters)


def _read_operands(by_key: dict[Key, Any]) -> None:
    """Lists, and whatever else an operator would take for an array."""
    if not need_no_reading(tuple(by_key.values())):
        keys = [key for key, x in by_key.items() if key != "dtype" and _may_be_an_operand(x)]
        by_key.update(zip(keys, read_operands([by_key[key] for key in keys]), strict=True))


def _may_be_an_operand(x: object) -> bool:
    return isinstance(x, LISTS) or (hasattr(x, "__array__") and not isinstance(x, type))


def _written(call: Call, result: RaggedTensor, out: object) -> RaggedTensor:
    if not isinstance(out, RaggedTensor):
        raise call.refusal(f"gives a RaggedTensor, so out cannot be a {type(out).__name__}")
    check_same_structure(result.lod, out.lod, ("the result", "out"))
    if out.shape != result.shape:
        raise AlignmentError(f"the result has shape {result.shape}, but out has {out.shape}")
    out[...] = result
    return out
