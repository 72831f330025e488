"""Reads the arguments of operations: tensors, nested lists, plain arrays and `out`."""

from typing import Any, TypeAlias

from ragged._alignment import check_levels
from ragged._backend import as_array, backend_of, is_array
from ragged._construct import tensor
from ragged._dtypes import OBJECT
from ragged._errors import AlignmentError
from ragged._lod import LoD
from ragged._nested import blank_like, flatten_lists
from ragged._tensor import RaggedTensor, from_flat, trusted_tensor
from ragged._types import Array, Dtype, Nested

TensorLike: TypeAlias = RaggedTensor | Nested


def as_tensor(x: Any, name: str = "x") -> RaggedTensor:
    if isinstance(x, RaggedTensor):
        return x
    if isinstance(x, list | tuple):
        return tensor(x)
    hint = "; give it structure with from_lengths or tensor" if is_array(x) else ""
    raise TypeError(f"{name} must be a RaggedTensor or nested lists, not {type(x).__name__}{hint}")


def as_lod(like: Any, name: str = "like", depth: int = 1) -> LoD:
    """The structure of `like`. Lists with no items are taken to be at least `depth` deep."""
    if isinstance(like, LoD):
        return like
    lod = lod_of_lists(like, depth) if isinstance(like, list | tuple) else None
    return as_tensor(like, name).lod if lod is None else lod


def lod_of_lists(nested: Nested, depth: int = 1) -> LoD | None:
    """None for a flat list. Only the nesting matters, so no value is refused."""
    flat = flatten_lists(nested, OBJECT)
    if flat.is_blank:
        flat = blank_like(flat, flat.values, depth)
    return from_flat(flat).lod if flat.levels else None


def as_operand(x: Any, name: str, beside: RaggedTensor | None = None) -> RaggedTensor | Array:
    """A tensor, or a plain array with rows. Lists follow `beside` where they leave a choice."""
    if isinstance(x, RaggedTensor):
        return x
    if not isinstance(x, list | tuple):
        array = as_array(x, name)
        if array.ndim == 0:
            raise TypeError(f"{name} must have an axis of rows, but it is a scalar")
        return array
    flat = flatten_lists(x)
    if beside is not None and flat.is_blank:
        flat = blank_like(flat, beside.values, beside.depth)
    return from_flat(flat) if flat.levels else flat.values


def output_array(out: Any, lod: LoD | None, shape: tuple[int, ...], dtype: Dtype) -> Array:
    """The array behind `out`, once it is certain that the result can be written to it."""
    if isinstance(out, RaggedTensor) and lod is not None:
        check_levels(lod, out.lod, ("the result", "out"))
        if out.depth != lod.depth:
            message = f"the result has depth {lod.depth}, but out has depth {out.depth}"
            raise AlignmentError(message, expected=lod.depth, actual=out.depth)
        out = out.values
    if not is_array(out):
        raise TypeError(f"out must be of the same kind as the result, not {type(out).__name__}")
    out = as_array(out, "out")
    if out.shape != shape:
        raise ValueError(
            f"the result's values have shape {shape}, but those of out have {out.shape}"
        )
    if out.dtype != dtype:
        raise TypeError(f"the result has dtype {dtype}, but out has {out.dtype}")
    backend_of(out).check_writable(out)
    return out


def output_tensor(values: Array, lod: LoD, out: Any) -> RaggedTensor:
    return out if isinstance(out, RaggedTensor) else trusted_tensor(values, lod)
