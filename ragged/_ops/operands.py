"""Reads the arguments of operations: tensors, nested lists, plain arrays and `out`."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeAlias, TypeVar

from ragged._backend import dtype_of, is_array, move_beside, using
from ragged._convert.columns import column_as_list
from ragged._convert.no_items import decided_by, is_undecided
from ragged._errors import AlignmentError
from ragged._lod import LoD
from ragged._tensor.base import Parts, read_lists, writable_values
from ragged._tensor.construct import tensor
from ragged._tensor.nested import blank_like, structure_of_lists
from ragged._tensor.tensor import RaggedTensor, as_values, to_parts, trusted_tensor
from ragged._types import Array, Dtype, Nested

TensorLike: TypeAlias = RaggedTensor | Nested


_Function = TypeVar("_Function", bound=Callable[..., Any])


def on_its_device(function: _Function) -> _Function:
    """For operations that use the array library's own operators beside the primitives."""

    @wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        for argument in (*arguments, *options.values()):
            array = argument._values if isinstance(argument, RaggedTensor) else argument
            if is_array(array):
                with using(array):
                    return function(*arguments, **options)
        return function(*arguments, **options)

    return wrapper  # type: ignore[return-value]


def as_tensor(x: Any, name: str = "x") -> RaggedTensor:
    if isinstance(x, RaggedTensor):
        return x
    x = column_as_list(x)
    if isinstance(x, list | tuple):
        return tensor(x)
    hint = "; give it structure with from_lengths or tensor" if is_array(x) else ""
    raise TypeError(f"{name} must be a RaggedTensor or nested lists, not {type(x).__name__}{hint}")


def as_lod(like: Any, name: str = "like", depth: int = 1) -> LoD:
    """The structure of `like`. Lists with no items are taken to be at least `depth` deep."""
    if isinstance(like, LoD):
        return like
    if isinstance(like, RaggedTensor):
        return like._lod
    like = column_as_list(like)
    lod = lod_of_lists(like, depth) if isinstance(like, list | tuple) else None
    return as_tensor(like, name)._lod if lod is None else lod


def lod_of_lists(nested: Nested, depth: int = 1) -> LoD | None:
    """None for a flat list. Only the nesting matters, so no value is refused."""
    flat = structure_of_lists(nested)
    if flat.is_blank:
        flat = blank_like(flat, flat.values, depth)
    return flat.lod() if flat.levels else None


def as_operand(x: Any, name: str) -> RaggedTensor | Array:
    """A tensor, or a plain array with rows."""
    if isinstance(x, RaggedTensor):
        return x
    x = column_as_list(x)
    return as_operands({name: x})[0] if isinstance(x, list | tuple) else as_values(x, name)


def as_operands(
    given: dict[str, Any], keep_depth: bool = False, combined: bool = True
) -> list[Any]:
    """`as_operand` for each, with lists following the others as in `read_lists`."""
    operands = [
        x if isinstance(x, list | tuple) else to_parts(as_operand(x, name))
        for name, x in given.items()
    ]
    return [
        trusted_tensor(x.values, x.lod) if isinstance(x, Parts) else x
        for x in read_lists(operands, keep_depth, combined)
    ]


def as_tensors(given: dict[str, Any], combined: bool = True) -> list[RaggedTensor]:
    """`as_tensor` for each, with lists following the others as in `read_lists`."""
    return [
        read if isinstance(read, RaggedTensor) else as_tensor(x, name)
        for read, (name, x) in zip(
            as_operands(given, combined=combined), given.items(), strict=True
        )
    ]


def as_operand_beside(x: Any, like: Any) -> RaggedTensor | Array:
    """`as_operand` for an `x` that follows `like` if it is lists, at a depth of its own."""
    if isinstance(x, list | tuple) and isinstance(like, RaggedTensor):
        return as_operands({"x": x, "like": like}, keep_depth=True, combined=False)[0]
    return as_operand(x, "x")


def as_tensor_to_fill(x: Any, *fills: object) -> RaggedTensor:
    """`as_tensor`, with the dtype of the fills if nothing has decided its own."""
    x = as_tensor(x)
    return trusted_tensor(decided_by(x._values, *fills), x._lod) if is_undecided(x._values) else x


def one_level(x: TensorLike, name: str) -> RaggedTensor:
    x = as_tensor(x, name)
    if x.depth != 1:
        message = f"{name} must have depth 1, not {x.depth}; ragged.flatten removes a level"
        raise AlignmentError(message, expected=1, actual=x.depth)
    return x


def plain_beside(x: Any, name: str, like: Array) -> Array:
    """A plain array, which is where `like` is if it was given as lists."""
    array = as_values(x, name)
    return move_beside(array, like) if isinstance(x, list | tuple) and is_array(like) else array


def output_array(out: Any, lod: LoD | None, shape: tuple[int, ...], dtype: Dtype) -> Array:
    """The array behind `out`, once it is certain that the result can be written to it."""
    array = writable_values(to_parts(out), lod, shape)
    if dtype_of(array) != dtype:
        raise TypeError(f"the result has dtype {dtype}, but out has {array.dtype}")
    return array
