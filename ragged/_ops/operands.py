"""Reads the operands of an operation: tensors, nested lists, columns and plain arrays.

An operation reads each argument once, here, and then finds the back end once with `backend_of`.
Its helpers are handed both.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias, cast

from ragged._backend import is_array
from ragged._convert.columns import column_as_list
from ragged._convert.no_items import decided_by, is_undecided
from ragged._errors import AlignmentError, RaggedError
from ragged._lod import NO_LEVELS, LoD
from ragged._tensor.base import lod_of, values_of
from ragged._tensor.construct import tensor
from ragged._tensor.nested import blank_like, is_blank, lod_of_lists
from ragged._tensor.plain_arrays import as_values, read_lists_among
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import LISTS, Array, Nested

TensorLike: TypeAlias = RaggedTensor | Nested
"""For type annotations: a `RaggedTensor` or nested lists, which operations accept alike."""

# One number, or one for each sequence: a list, an array of any back end, or a tensor.
SizesLike: TypeAlias = int | Array


def as_tensor(x: Any, name: str = "x", fills: Sequence[object] = ()) -> RaggedTensor:
    """A tensor. If it has no items to decide its dtype, it takes that of the `fills`."""
    if isinstance(x, RaggedTensor):
        read = x
    elif isinstance(x := column_as_list(x), LISTS):
        read = tensor(x)
    else:
        hint = "; give it structure with from_lengths or tensor" if is_array(x) else ""
        kind = type(x).__name__
        raise TypeError(f"{name} must be a RaggedTensor or nested lists, not {kind}{hint}")
    if fills and is_undecided(values_of(read)):
        return trusted_tensor(decided_by(read.values, *fills), read.lod)
    return read


def as_tensor_like(x: Any, name: str, like: LoD) -> RaggedTensor:
    """A tensor that is to be as deep as `like`, which lists with no items cannot show."""
    read = as_tensor(x, name)
    if read is not x and is_blank(read):
        return cast(RaggedTensor, blank_like(read, read.values, like.depth))
    return read


def as_lod(like: Any, name: str = "like", depth: int = 1) -> LoD:
    """The structure of `like`. Lists with no items are taken to be at least `depth` deep."""
    if isinstance(like, LoD):
        return like
    if isinstance(like, RaggedTensor):
        return lod_of(like)
    like = column_as_list(like)
    lod = lod_of_lists(like, depth) if isinstance(like, LISTS) else NO_LEVELS
    return lod if lod.depth else as_tensor(like, name).lod


def as_operand(x: Any, name: str = "x", like: object = None) -> RaggedTensor | Array:
    """A tensor, or a plain array with rows. Lists move to where the tensor `like` is."""
    if isinstance(x, RaggedTensor):
        return x
    if is_array(x):
        return as_values(x, name)
    others = [like] if isinstance(x, LISTS) and isinstance(like, RaggedTensor) else []
    x = column_as_list(x)
    if not isinstance(x, LISTS):
        return as_values(x, name)
    return read_lists_among([x, *others], keep_depth=True, combined=False)[0]


def as_operands(given: dict[str, Any], combined: bool = True) -> list[Any]:
    """`as_operand` for each, by name. Lists move to the back end and device of the others.

    `combined` says whether all go into one result; see `move_beside` for what that changes.
    """
    read, has_lists = [], False
    for name, x in given.items():
        has_lists |= (is_list := isinstance(x, LISTS))
        read.append(x if is_list else as_operand(x, name))
    return read_lists_among(read, combined=combined) if has_lists else read


def as_tensors(given: dict[str, Any], combined: bool = True) -> list[RaggedTensor]:
    """`as_operands`, where a plain array will not do."""
    tensors = as_operands(given, combined)
    for index, name in enumerate(given):
        if not isinstance(tensors[index], RaggedTensor):
            tensors[index] = as_tensor(given[name], name)
    return tensors


def one_level(x: TensorLike, name: str) -> RaggedTensor:
    x = as_tensor(x, name)
    if x.depth != 1:
        message = f"{name} must have depth 1, not {x.depth}; ragged.flatten removes a level"
        raise AlignmentError(message, expected=1, actual=x.depth)
    return x


def item_axis(axis: int, shape: tuple[int, ...], lod: LoD) -> int:
    """An axis of values of this shape, counted from the start. For a plain array, any will do."""
    if not -len(shape) <= axis < len(shape):
        raise RaggedError(f"there is no axis {axis} in values of shape {shape}")
    if axis % len(shape) == 0 and lod.depth:
        raise RaggedError("axis 0 of the values runs over all the items; choose a level instead")
    return axis % len(shape)
