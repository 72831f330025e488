"""A primitive's arguments as a custom op takes them: tensors, numbers and text, and back."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, get_args
from weakref import WeakValueDictionary

import numpy as np
import torch

from ragged._backend.primitives import AnyPrimitive, Spec
from ragged._backend.torch import bridge
from ragged._core import Segments
from ragged._errors import LoDError
from ragged._lod.parsing import parse_levels
from ragged._lod.traced import is_traced, tensor_of, traced_level
from ragged._protocols.hooks import modes
from ragged._types import Array, Dtype

# A size is a symbol, so that another value of it needs no new graph.
_SCHEMA_TYPES = {
    Array: "Tensor {0}",
    Array | None: "Tensor? {0}",
    Segments: "Tensor {0}, SymInt {0}_total",
    Dtype: "ScalarType {0}",
    int: "SymInt {0}",
    float: "float {0}",
    bool: "bool {0}",
    str: "str {0}",
}

# The levels that have given their offsets to a graph, by the address of that tensor.
_IN_GRAPHS: WeakValueDictionary[int, Segments] = WeakValueDictionary()


@cache
def _parameters(function: Callable[..., object]) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())


@cache
def result_count(primitive: AnyPrimitive) -> int:
    """How long a tuple the primitive returns, or 0 if it returns one array."""
    return len(get_args(inspect.signature(primitive.portable).return_annotation))


def schema(primitive: AnyPrimitive) -> str:
    """Such as "repeat(Tensor rows, Tensor segments, SymInt segments_total) -> Tensor"."""
    results = "Tensor[]" if result_count(primitive) else "Tensor"
    return f"{primitive.name}({_declared(_parameters(primitive.portable)[1:])}) -> {results}"


def _declared(parameters: list[inspect.Parameter]) -> str:
    return ", ".join(
        _SCHEMA_TYPES[p.annotation].format(p.name) + (f"={p.default}" * (p.default is not p.empty))
        if p.annotation in _SCHEMA_TYPES
        else _declared(_parameters(p.annotation))  # the fields of a named tuple
        for p in parameters
    )


def to_op(arguments: Sequence[Any]) -> list[Any]:
    flat: list[Any] = []
    for x in arguments:
        if is_traced(x):
            flat += tensor_of(x), x.total
        elif isinstance(x, Segments):
            flat += bridge.to_tensor(x.offsets), x.total
        elif isinstance(x, tuple):
            flat += to_op(x)
        else:
            flat.append(bridge.torch_dtype(x) if isinstance(x, np.dtype) else x)
    return flat


def from_op(primitive: AnyPrimitive, flat: Sequence[Any], has_contents: bool) -> list[Any]:
    """The inverse of `to_op`. Offsets that have contents are validated."""
    _, *parameters = _parameters(primitive.portable)
    return _read(parameters, iter(flat), has_contents)


def _read(
    parameters: list[inspect.Parameter], flat: Iterator[Any], has_contents: bool
) -> list[Any]:
    arguments = []
    for parameter in parameters:
        if (kind := parameter.annotation) not in _SCHEMA_TYPES:
            x = kind(*_read(_parameters(kind), flat, has_contents))
        elif kind is Segments:
            x = (checked_level if has_contents else traced_level)(next(flat), next(flat))
        else:
            x = next(flat, parameter.default)
        arguments.append(bridge.numpy_dtype(x) if isinstance(x, torch.dtype) else x)
    return arguments


def checked_level(offsets: Array, total: int | None = None) -> Segments:
    """The level with these offsets. Anyone can call an op, so they are never taken on trust."""
    if offsets.dtype != torch.int64 or offsets.ndim != 1:
        raise LoDError(f"offsets must be flat int64, not {offsets.dtype} of shape {offsets.shape}")
    given, known = offsets.numpy(force=True), _IN_GRAPHS.get(offsets.data_ptr())
    if known and total in (None, known.total) and given.tobytes() == known.offsets.tobytes():
        return known  # which is quicker, and may have its plans for the GPU
    return parse_levels(given, "offsets", None, total)[0][0]


def with_contents(argument: Any) -> Any:
    """A traced level as a real one, once its offsets can be read. Named tuples are searched too."""
    if isinstance(argument, tuple) and type(argument) is not Spec:
        return type(argument)(*map(with_contents, argument))
    return checked_level(tensor_of(argument), argument.total) if is_traced(argument) else argument


def graph_inputs(level: Segments) -> tuple[Array, Array]:
    """What a compiled graph is given of a level: its offsets, and a tensor for `sizes_in`."""
    with torch.inference_mode(False), modes.outside_transforms():
        offsets = torch.from_numpy(level.offsets.copy())
        sizes = offsets.new_empty((level.total + 2, level.longest + 2, 0))
    modes.mark_dynamic(offsets, 0)
    modes.mark_dynamic(sizes, (0, 1))
    _IN_GRAPHS[offsets.data_ptr()] = level
    return offsets, sizes


def sizes_in(sizes: Array) -> tuple[int, int]:
    """The `total` and `longest` of a level.

    They travel as a shape, since torch takes an integer for a constant until it has seen it change.
    It also compiles again for a size of 0 or 1, which is why 2 was added.
    """
    return sizes.shape[0] - 2, sizes.shape[1] - 2
