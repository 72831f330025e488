"""A call of another library's function, and the steps that run it on the flat values."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ragged._arguments import as_integer
from ragged._backend import is_array
from ragged._lod import LoD, named_after
from ragged._lod.alignment import check_same_structure
from ragged._tensor.base import BaseTensor, lod_of, values_of
from ragged._tensor.elementwise import line_up, written_out
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import LISTS, Nested

Key = int | str  # of an argument: its position or its keyword


class Call:
    """A function and the arguments that the user gave it."""

    def __init__(self, function: Callable[..., Any], name: str, arguments: dict[Key, Any]) -> None:
        self.function, self.arguments = function, arguments
        self.name = name  # for messages, such as "torch.softmax"
        # The tensors and arrays among the arguments, and in lists of them.
        self.operands: list[Any] = []
        self.tensors: list[RaggedTensor] = []
        for given in arguments.values():
            for x in given if isinstance(given, LISTS) else (given,):
                if isinstance(x, RaggedTensor):
                    self.tensors.append(x)
                elif not is_array(x):
                    continue
                self.operands.append(x)

    def key(self, position: int, *keywords: str) -> Key:
        """The position or keyword by which an argument was given; its first keyword if by none."""
        for key in (position, *keywords):
            if key in self.arguments:
                return key
        return keywords[0]

    def run(self, changes: dict[Key, Any] | None = None) -> Any:
        """Calls the function with some arguments changed, and with values in place of tensors."""
        by_position, options = [], {}
        for key, given in (self.arguments | changes if changes else self.arguments).items():
            x = _values_in(given) if isinstance(given, LISTS) else values_of(given)
            if isinstance(key, str):
                options[key] = x
            else:
                by_position.append(x)
        return self.function(*by_position, **options)

    def refusal(self, reason: str) -> TypeError:
        return TypeError(f"{self.name} {reason}")


class Axes(NamedTuple):
    """Where a function is told which axis to work along."""

    position: int
    keywords: tuple[str, ...] = ("dim", "axis")
    default: int | None = None  # where None is all of them


class MixesItems(Exception):
    """A function was asked to work along the batch axis, a ragged one or, with None, all axes.

    The callers for NumPy and for torch each catch this, and raise a TypeError with their advice.
    """

    def __init__(self, key: Key, axis: int | None, depth: int) -> None:
        self.key, self.axis, self.depth = key, axis, depth


def under(lod: LoD, result: Any) -> Any:
    """A result with each array under `lod`. One with no axes, such as a loss, stays plain."""
    if isinstance(result, LISTS):
        return type(result)([under(lod, part) for part in result])
    return trusted_tensor(result, lod) if result.ndim else result


def lined_up(call: Call) -> tuple[dict[Key, Any], LoD]:
    """The tensors and arrays as an operator would line them up, and the LoD of the result."""
    given = {k: x for k, x in call.arguments.items() if isinstance(x, BaseTensor) or is_array(x)}
    flat, lod, _ = line_up(list(given.values()))
    return dict(zip(given, map(written_out, flat), strict=True)), lod


def pointwise(call: Call) -> Any:
    arrays, lod = lined_up(call)
    return under(lod, call.run(arrays))


def common_lod(call: Call) -> LoD:
    """The LoD of the tensors in the call, which must all have one structure."""
    first, *others = map(lod_of, call.tensors)
    for number, other in enumerate(others, 2):
        check_same_structure(first, other, ("operand 1", f"operand {number}"))
    return named_after(first, first, *others) if others else first


def item_axes(call: Call, axes: list[Axes], depth: int, item_rank: int) -> dict[Key, Any]:
    """The arguments that name axes, counted from the end so that they suit the values too."""
    rank = 1 + depth + item_rank

    def from_the_end(key: Key, given: Any) -> int:
        axis = as_integer(given, "the axis")
        if not -rank <= axis < rank:
            raise IndexError(f"{call.name}: there is no axis {axis} among {rank}")
        if axis % rank <= depth:
            raise MixesItems(key, axis % rank, depth)
        return axis % rank - rank

    changes: dict[Key, Any] = {}
    for position, keywords, default in axes:
        key = call.key(position, *keywords)
        given = call.arguments.get(key, default)
        if given is None or isinstance(given, bool) or not _as_list(given):
            raise MixesItems(key, None, depth)
        found = tuple(from_the_end(key, axis) for axis in _as_list(given))
        if key in call.arguments:  # a default that is an item axis counts from the end already
            changes[key] = found if isinstance(given, LISTS) else found[0]
    return changes


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, LISTS) else [given]


def _values_in(given: Nested) -> Nested:
    has_tensors = any(isinstance(x, BaseTensor) for x in given)
    return tuple(map(values_of, given)) if has_tensors else given
