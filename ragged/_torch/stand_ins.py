"""What Dynamo traces in place of the library's functions. None of this ever really runs.

Only tensors and plain values can enter or leave a graph. So a stand-in takes our tensors and LoDs
apart, calls `in_graph.run`, and puts the result together from the levels that went in.
"""

from collections.abc import Callable
from typing import Any

import torch

from ragged._core import Segments
from ragged._lod import LoD, innermost, levels_of, trusted_lod
from ragged._tensor.base import BaseTensor, unchecked_parts
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._torch import functions, in_graph

_PLAIN = (
    *(torch.Tensor, torch.dtype, torch.device, torch.layout, torch.memory_format),
    *(int, float, str, slice, type(None), type(Ellipsis)),
)


def for_function(key: str) -> Callable[..., Any]:
    def stand_in(*arguments: Any, **options: Any) -> Any:
        levels: list[Segments] = []
        names: list[str | None] = [None]
        arguments = _taken_apart(arguments, levels, names)
        options = {name: _taken_apart(x, levels, names) for name, x in options.items()}
        result, level_numbers, name_numbers = in_graph.run(key, arguments, options)
        if not level_numbers:
            return result
        kept = tuple([levels[number] for number in level_numbers])
        return _under(trusted_lod(kept, tuple([names[number] for number in name_numbers])), result)

    return stand_in


def _taken_apart(x: Any, levels: list[Segments], names: list[str | None]) -> Any:
    """`x` with a dict for each tensor and LoD, whose levels and names are added to the lists."""
    if isinstance(x, RaggedTensor):
        values, lod = unchecked_parts(x)
        return {"values": _taken_apart(values, levels, names), **_taken_apart(lod, levels, names)}
    if isinstance(x, LoD):
        levels += levels_of(x)
        names += x.names
        return {"levels": [level.graph_inputs for level in levels_of(x)], "names": x.names}
    if isinstance(x, (list, tuple)):
        parts = [_taken_apart(part, levels, names) for part in x]
        return parts if isinstance(x, list) else tuple(parts)
    if not isinstance(x, _PLAIN):  # such as a NumPy array
        torch._dynamo.graph_break()  # noqa: SLF001
    return x


def _under(lod: LoD, result: Any) -> Any:
    if isinstance(result, torch.Tensor):
        return trusted_tensor(result, lod)
    parts = [trusted_tensor(values, lod) for values in result]
    return tuple(parts) if type(result) is tuple else type(result)(parts)


# The real versions of those below read integers, which torch would take for constants.


def _values(x: BaseTensor) -> Any:
    return unchecked_parts(x)[0]


def _count(lod: LoD, level: Any = -1) -> Any:
    level = lod.names.index(level) if isinstance(level, str) else level
    return levels_of(lod)[level].graph_inputs[0].shape[0] - 1


def _num_items(lod: LoD) -> Any:
    return innermost(lod).graph_inputs[1].shape[0] - 2


_constructed = for_function("RaggedTensor")


def _initialise(x: RaggedTensor, values: Any, lod: LoD) -> None:
    BaseTensor.__init__(x, *unchecked_parts(_constructed(values, lod)))


def _torch_function(_: type, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    return functions.call_by_name(functions.name_of(function), *args, **(kwargs or {}))


FOR_MEMBERS: dict[str, Callable[..., Any]] = {
    "BaseTensor.values.fget": _values,
    "LoD.__len__": lambda lod: _count(lod, 0),
    "LoD.count": _count,
    "LoD.num_items.fget": _num_items,
    "RaggedTensor.__init__": _initialise,
    "RaggedTensor.__torch_function__.__func__": _torch_function,
    "RaggedTensor._torch_attribute": lambda x, name: functions.attribute(x, name),
}
