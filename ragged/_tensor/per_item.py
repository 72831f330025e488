"""Runs another library's function on the flat values, where that keeps the items apart.

These are the parts that need no library in particular. `_torch/rules.py` builds its rules on them:
functions that take a `Call`, and refuse it or return its result.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ragged._arguments import as_integer
from ragged._backend import backend_of, is_array
from ragged._backend.protocol import Repeated
from ragged._lod import LoD, named_after
from ragged._lod.alignment import check_same_structure
from ragged._tensor.base import BaseTensor, values_of
from ragged._tensor.elementwise import line_up
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import Array

Key = int | str  # of an argument: its position or its keyword


class Call(NamedTuple):
    """A function and the arguments that the user gave it."""

    function: Callable[..., Any]
    name: str  # for messages, such as "torch.softmax"
    arguments: dict[Key, Any]

    def key(self, position: int, *keywords: str) -> Key:
        """How an argument was given, or else its first keyword."""
        return next((key for key in (position, *keywords) if key in self.arguments), keywords[0])

    def tensors(self) -> list[RaggedTensor]:
        return [x for x in self.operands() if isinstance(x, RaggedTensor)]

    def operands(self) -> list[Any]:
        """The tensors and arrays among the arguments, and in lists of them."""
        every = (x for given in self.arguments.values() for x in _as_list(given))
        return [x for x in every if isinstance(x, BaseTensor) or is_array(x)]

    def run(self, changes: dict[Key, Any] | None = None) -> Any:
        """Calls the function with some arguments changed, and with values in place of tensors."""
        arguments = {key: _values_in(x) for key, x in (self.arguments | (changes or {})).items()}
        options = {key: x for key, x in arguments.items() if isinstance(key, str)}
        return self.function(*(x for key, x in arguments.items() if key not in options), **options)

    def refusal(self, reason: str) -> TypeError:
        return TypeError(f"{self.name} {reason}")


class Axes(NamedTuple):
    """Where a function is told which axis to work along."""

    position: int
    keywords: tuple[str, ...] = ("dim", "axis")
    default: int | None = None  # where None is all of them


class MixesItems(Exception):
    """A rule was given the batch axis, a ragged one, or with None all of them."""

    def __init__(self, axis: int | None) -> None:
        self.axis = axis


def under(lod: LoD, result: Any) -> Any:
    """A result with each array under `lod`. One with no axes, such as a loss, stays plain."""
    if isinstance(result, tuple):
        parts = [under(lod, part) for part in result]
        return type(result)(parts)
    return trusted_tensor(result, lod) if result.ndim else result


def lined_up(call: Call) -> tuple[dict[Key, Any], LoD]:
    """The tensors and arrays as an operator would line them up, and the LoD of the result."""
    given = {k: x for k, x in call.arguments.items() if isinstance(x, BaseTensor) or is_array(x)}
    flat, lod, _ = line_up(list(given.values()))
    backend = backend_of(call.tensors()[0].values)
    arrays = [backend.repeat(*x) if isinstance(x, Repeated) else x for x in flat]
    return dict(zip(given, arrays, strict=True)), lod


def pointwise(call: Call) -> Any:
    arrays, lod = lined_up(call)
    return under(lod, call.run(arrays))


def common_lod(call: Call) -> LoD:
    """That of all the tensors, which must have one structure."""
    first, *others = (x.lod for x in call.tensors())
    for number, other in enumerate(others, 2):
        check_same_structure(first, other, ("operand 1", f"operand {number}"))
    return named_after(first, first, *others) if others else first


def item_axes(call: Call, axes: list[Axes], depth: int, rank: int) -> dict[Key, Any]:
    """The arguments that name axes, counted from the end so that they suit the values too.

    `rank` is the number of axes that they count among.
    """

    def from_the_end(given: Any) -> int:
        axis = as_integer(given, "the axis")
        if not -rank <= axis < rank:
            raise IndexError(f"{call.name}: there is no axis {axis} among {rank}")
        if axis % rank <= depth:
            raise MixesItems(axis % rank)
        return axis % rank - rank

    changes: dict[Key, Any] = {}
    for position, keywords, default in axes:
        key = call.key(position, *keywords)
        given = call.arguments.get(key, default)
        if given is None or isinstance(given, bool) or not _as_list(given):
            raise MixesItems(None)
        found = tuple(map(from_the_end, _as_list(given)))
        changes[key] = found if isinstance(given, list | tuple) else found[0]
    return changes


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _values_in(given: Any) -> Array:
    if isinstance(given, list | tuple) and any(isinstance(x, BaseTensor) for x in given):
        return tuple(map(values_of, given))
    return values_of(given)
