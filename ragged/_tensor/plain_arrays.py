"""Reads the lists and plain arrays that are given beside a tensor, `out=` among them."""

from collections.abc import Sequence
from typing import Any

from numpy import ndarray

from ragged._backend import Backend, as_array, is_array, move_beside
from ragged._convert.no_items import decided_by
from ragged._core import tensor_or_array
from ragged._errors import RaggedError
from ragged._lod import NO_LEVELS, LoD
from ragged._lod.alignment import check_same_structure
from ragged._tensor.base import BaseTensor, lod_of, values_of, with_values
from ragged._tensor.nested import blank_like, is_blank, read_lists
from ragged._types import LISTS, Array, Dtype


def read_lists_among(
    operands: Sequence[Any], keep_depth: bool = False, combined: bool = True
) -> list[Any]:
    """The operands, with each list read into a tensor or a plain array that suits the others.

    Lists move to where the other operands are; for `combined`, see `move_beside`. Those with no
    items also take the dtype and item shape of the others and, unless `keep_depth`, their depth.
    """
    results = list(operands)
    lists = {i: read_lists(x) for i, x in enumerate(operands) if isinstance(x, LISTS)}
    if not lists:
        return results
    given = [x for x in operands if isinstance(x, BaseTensor) or (is_array(x) and x.ndim)]
    for index, x in lists.items():
        if is_blank(x):
            model = max([*given, *lists.values()], key=lambda y: (not is_blank(y), lod_of(y).depth))
            x = blank_like(x, values_of(model), 0 if keep_depth else lod_of(model).depth)
        if given:
            x = with_values(x, move_beside(values_of(x), values_of(given[0]), combined))
        results[index] = x
    return results


def decided_beside(x: Any, others: Sequence[Any]) -> Any:
    """`decided_by`, for operands that may be tensors."""
    return with_values(x, decided_by(values_of(x), *map(values_of, others)))


def as_values(values: Any, name: str = "values", like: Array | None = None) -> Array:
    """A plain array with rows. Lists must be rectangular, and move to where `like` is."""
    if type(values) is ndarray and values.ndim:
        return values
    if isinstance(values, BaseTensor):
        raise TypeError(f"{name} must be a plain array, not a RaggedTensor; pass its .values")
    if isinstance(values, LISTS):
        array = read_lists(values, depth=0)
        return move_beside(array, like) if is_array(like) else array
    array = as_array(values, name)
    if array.ndim == 0:
        raise TypeError(f"{name} must have an axis of rows, but it is a scalar")
    return array


def as_out(
    backend: Backend, out: Any, lod: LoD, shape: tuple[int, ...], dtype: Dtype | None = None
) -> Array:
    """The array behind `out`, once it is certain that such a result can be written to it."""
    if isinstance(out, BaseTensor) and lod is not NO_LEVELS:
        check_same_structure(lod, lod_of(out), ("the result", "out"))
        out = values_of(out)
    if not is_array(out):
        kind = "RaggedTensor" if isinstance(out, BaseTensor) else type(out).__name__
        raise TypeError(f"out must be of the same kind as the result, not {kind}")
    out = as_array(out, "out")
    if out.shape != shape:
        raise RaggedError(
            f"the result's values have shape {shape}, but those of out have {out.shape}"
        )
    backend.check_writable(out)
    if dtype is not None and backend.dtype_of(out) != dtype:
        raise TypeError(f"the result has dtype {dtype}, but out has {out.dtype}")
    return out


def output_tensor(values: Array, lod: LoD, out: Any) -> Any:
    """A tensor or, with no levels, the values. A tensor given as `out` is itself the result."""
    return out if isinstance(out, BaseTensor) else tensor_or_array(values, lod)
