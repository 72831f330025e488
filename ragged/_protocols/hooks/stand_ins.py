"""Stand-ins: the functions that Dynamo traces in place of the library's own.

Only tensors and plain values can enter or leave a graph. So a stand-in takes our tensors and LoDs
apart, calls `in_graph.run`, and puts the result together from the levels that went in. Dynamo
cannot follow the native functions for that, so this file uses their attributes.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from ragged._backend.torch.op_arguments import sizes_in
from ragged._core import Segments
from ragged._lod import LoD, innermost, level_index, levels_of
from ragged._protocols import torch_functions as functions
from ragged._protocols.hooks import in_graph
from ragged._protocols.hooks.patching import private
from ragged._tensor.base import BaseTensor
from ragged._tensor.tensor import RaggedTensor

_PLAIN = (
    *(torch.Tensor, torch.dtype, torch.device, torch.layout, torch.memory_format),
    *(int, float, str, slice, type(None), type(Ellipsis)),
)
_BLOCKS_MAY_RETURN_OBJECTS = torch.__version__ >= "2.13"

graph_break = private("torch._dynamo:graph_break")
# Stand-ins cannot be taken back. So `compiling.py` turns them on, and off again if they fail.
are_on = False


def for_function(key: str) -> Callable[..., Any]:
    return lambda *arguments, **options: _call(key, arguments, options)


def with_stand_in(method: Callable[..., Any], stand_in: Callable[..., Any]) -> Callable[..., Any]:
    """A method that chooses between the two. Dynamo has no sound way to replace a named method."""

    def either(*arguments: Any, **options: Any) -> Any:
        if is_dynamo_compiling():
            return stand_in(*arguments, **options)
        return method(*arguments, **options)

    return wraps(method)(either)


def _call(key: str, arguments: Any, options: dict[str, Any]) -> Any:
    if not are_on:
        graph_break(msg="ragged's hooks do not work with this version of torch")
    levels: list[Segments] = []
    names: list[str | None] = [None]
    arguments = _taken_apart(arguments, levels, names)
    options = {name: _taken_apart(x, levels, names) for name, x in options.items()}
    result, level_numbers, name_numbers = in_graph.run(key, arguments, options)
    if not level_numbers:
        return result
    lod = object.__new__(LoD)
    lod._levels = tuple([levels[number] for number in level_numbers])
    lod._names, lod._in_items = tuple([names[number] for number in name_numbers]), {}
    return _under(lod, result)


def _taken_apart(x: Any, levels: list[Segments], names: list[str | None]) -> Any:
    """`x` with a dict for each tensor and LoD, whose levels and names are added to the lists."""
    if isinstance(x, RaggedTensor):
        values, lod = x._values, x._lod
        return {"values": _taken_apart(values, levels, names), **_taken_apart(lod, levels, names)}
    if isinstance(x, LoD):
        levels += levels_of(x)
        names += x.names
        return {"levels": [level.graph_inputs for level in levels_of(x)], "names": x.names}
    if isinstance(x, (list, tuple)):
        parts = [_taken_apart(part, levels, names) for part in x]
        return parts if isinstance(x, list) else tuple(parts)
    if not isinstance(x, _PLAIN):
        graph_break(msg="ragged compiles only with torch's types and plain numbers")
    return x


def _under(lod: LoD, result: Any) -> Any:
    if isinstance(result, torch.Tensor):
        x = object.__new__(RaggedTensor)
        BaseTensor.__init__(x, result, lod)
        return x
    parts = [_under(lod, values) for values in result]
    return tuple(parts) if type(result) is tuple else type(result)(parts)


def _initialise(x: RaggedTensor, values: Any, lod: LoD) -> None:
    checked = _call("RaggedTensor", (values, lod), {})
    BaseTensor.__init__(x, checked._values, checked._lod)


def torch_function(cls: type, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    name = functions.name_of(func)
    if name.endswith("checkpoint"):  # which arrives here only under Dynamo
        return _checkpointed(func, args[0], args[1:], kwargs)
    return functions.call_by_name(name, *args, **(kwargs or {}))


def _checkpointed(checkpoint: Any, block: Any, arguments: Any, options: dict[str, Any]) -> Any:
    """Hides our tensors in a closure, where Dynamo finds their values for itself."""
    if not _BLOCKS_MAY_RETURN_OBJECTS:
        graph_break(msg="checkpointing a RaggedTensor within a graph needs torch 2.13")
    hidden = {name: x for name, x in options.items() if isinstance(x, RaggedTensor)}
    shown = {name: x for name, x in options.items() if name not in hidden}
    return checkpoint(lambda **rest: block(*arguments, **hidden, **rest), **shown)


def _attribute(x: RaggedTensor, name: str) -> Any:
    if name.startswith("_") or not isinstance(x.values, torch.Tensor):
        raise AttributeError(name)
    return functions.attribute(x, name)


def _index(lod: LoD, level: Any) -> int:
    if isinstance(level, str) and level in lod.names:
        return lod.names.index(level)
    if type(level) is int and -lod.depth <= level < lod.depth:
        return level % lod.depth
    return level_index(lod, level)  # which breaks the graph, and then says what is wrong


def _offsets(lod: LoD, level: Any) -> Any:
    return levels_of(lod)[_index(lod, level)].graph_inputs[0]


def _item_offsets(lod: LoD, level: Any = -1) -> Any:
    offsets = _offsets(lod, level).clone()
    for below in range(_index(lod, level) + 1, lod.depth):
        offsets = _offsets(lod, below)[offsets]
    return offsets.numpy()


# The real methods give integers, which torch would take for constants, or arrays it cannot read.
FOR_METHODS_OF_A_LOD: dict[str, Callable[..., Any]] = {
    "count": lambda lod, level=-1: _offsets(lod, level).shape[0] - 1,
    "item_offsets": _item_offsets,
    "lengths": lambda lod, level=-1: _offsets(lod, level).diff().numpy(),
    "offsets": lambda lod, level=-1: _offsets(lod, level).clone().numpy(),
}
# These are called too often to be wrapped by `with_stand_in`, so Dynamo itself swaps them. It looks
# for a closure or defaults on the real method, so a stand-in may have none of its own.
FOR_SPECIAL_METHODS: dict[Any, Callable[..., Any]] = {
    RaggedTensor.__init__: _initialise,
    RaggedTensor.__getitem__: lambda x, key: _call("__getitem__", (x, key), {}),
    vars(RaggedTensor)["__getattr__"]: _attribute,
    vars(BaseTensor)["values"].fget: lambda x: x._values,
    vars(LoD)["num_items"].fget: lambda lod: sizes_in(innermost(lod).graph_inputs[1])[0],
    LoD.__len__: lambda lod: lod.count(0),
}
