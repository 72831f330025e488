"""Looks ids up in a table."""

from typing import Any, overload

import numpy as np

from ragged._backend import Backend, backend_of, dtype_of, move_beside, to_host
from ragged._backend.dtypes import INT64, is_number
from ragged._core import gather, item_shape_of, tensor_or_array
from ragged._errors import OutOfRangeError, counted
from ragged._lod import LoD, describe_at, levels_of, trusted_lod
from ragged._lod.parsing import check_depth
from ragged._lod.segments import uniform
from ragged._lod.traced import compiles
from ragged._ops.operands import TensorLike, as_operand
from ragged._tensor.base import Operand, parts_of, values_of, with_values
from ragged._tensor.tensor import RaggedTensor
from ragged._types import LISTS, Array


@overload
def take(table: TensorLike | Array, ids: RaggedTensor | list[list[Any]]) -> RaggedTensor: ...
@overload
def take(table: TensorLike | Array, ids: Array) -> Any: ...
@compiles
def take(table: TensorLike | Array, ids: TensorLike | Array) -> Any:
    """`table[i]` for each item `i` of `ids`. A negative id counts from the end.

    If `table` is an array or a flat list, its rows become the items. A table of text stays in
    NumPy, and so does the result, but the ids may be in torch or CuPy.

    >>> rg.take(["O", "B-PER"], [[1, 0], [0]]).tolist()
    [['B-PER', 'O'], ['O']]

    A ragged table adds its levels below those of `ids`, as from word ids to pieces:

    >>> rg.take([[5], [6, 7]], [[1, 0], [1]]).tolist()
    [[[6, 7], [5]], [[6, 7]]]
    """
    table, ids = _read(table, ids)
    (rows, table_lod), (numbers, lod) = parts_of(table), parts_of(ids)
    backend = backend_of(rows, numbers)
    if backend.dtype_of(numbers).kind not in "iu" and 0 not in numbers.shape:
        raise TypeError(f"ids must be integers, not {numbers.dtype}; for other keys, use lookup")
    if not levels_of(table_lod):
        return tensor_or_array(backend.in_one_step(_rows_at, rows, numbers, lod), lod)
    if numbers.ndim > 1:
        raise TypeError(f"a ragged table takes single ids, not items of shape {numbers.shape[1:]}")
    check_depth(lod.depth + table_lod.depth)
    picks = _counted_from_the_start(to_host(numbers), len(table_lod), lod)
    values, below = gather(backend, rows, levels_of(table_lod), picks)
    # The two may well have a name in common, and a LoD cannot have it twice.
    names = (*lod.names, *(None if name in lod.names else name for name in table_lod.names))
    return tensor_or_array(values, trusted_lod(levels_of(lod) + below, names))


def _read(table: Any, ids: Any) -> tuple[Operand, Operand]:
    """The table and the ids, on one device. A list follows the other; text keeps both in NumPy."""
    if isinstance(table, dict):
        raise TypeError("table must be an array or a list; for a dict, use lookup(ids, table)")
    read, picks = as_operand(table, "table"), as_operand(ids, "ids")
    if not is_number(dtype_of(values_of(read))):
        return read, with_values(picks, to_host(values_of(picks)))
    if isinstance(table, LISTS):
        read = with_values(read, move_beside(values_of(read), values_of(picks), combined=False))
    if isinstance(ids, LISTS):
        picks = with_values(picks, move_beside(values_of(picks), values_of(read)))
    return read, picks


def _rows_at(backend: Backend, rows: Array, ids: Array, lod: LoD) -> Array:
    flat = backend.astype(ids, INT64).reshape(-1)
    # Converting a huge unsigned id must not make it count from the end.
    if backend.dtype_of(ids).kind != "u" or not (flat < 0).any():
        try:
            whole, picks = uniform(1, rows.shape[0]), uniform(1, flat.shape[0])
            taken = backend.take_within(rows, whole, flat, picks)
            return taken if ids.ndim == 1 else taken.reshape(*ids.shape, *item_shape_of(rows))
        except IndexError:
            pass  # it is raised again below, with its place
    raise _out_of_range(backend.to_host(ids), len(rows), lod)


def _counted_from_the_start(ids: Array, count: int, lod: LoD) -> Array:
    lowest, highest = (int(ids[ids.argmin()]), int(ids[ids.argmax()])) if len(ids) else (0, -1)
    if lowest < -count or highest >= count:
        raise _out_of_range(ids, count, lod)
    return ids.astype(INT64) % count if lowest < 0 else ids


def _out_of_range(ids: Array, count: int, lod: LoD) -> OutOfRangeError:
    wide = ids.astype(object)
    first = np.argwhere((wide < -count) | (wide >= count))[0]
    return OutOfRangeError(
        f"id {ids[tuple(first)]} at {describe_at(lod, lod.depth, first[0])} is out of range for a "
        f"table of {counted(count, 'row')}"
    )
