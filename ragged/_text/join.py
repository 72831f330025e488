"""Joins the strings of each sequence."""

from math import prod
from typing import Any

import numpy as np

from ragged._arguments import as_integer
from ragged._backend import dtype_of
from ragged._convert.casting import cast
from ragged._convert.no_items import decided_by
from ragged._core import join_strings
from ragged._errors import RaggedError, with_no_dtype_to_pass
from ragged._lod import LoD, describe_at, in_items, level_index, outer_lod
from ragged._lod.segments import Segments, uniform
from ragged._ops.operands import TensorLike, as_operand, as_tensor, item_axis
from ragged._tensor.base import Operand, parts_of
from ragged._tensor.tensor import tensor_or_array
from ragged._types import Array, HostArray, Level


def join(
    x: TensorLike | Array, separator: str = " ", level: Level = -1, *, axis: int | None = None
) -> Any:
    """One string for each sequence at `level`: its items, with `separator` between them.

    It is a reduction, so it keeps the levels above.

    >>> pieces = rg.tensor([[["play", "ing"], ["ball"]], []])
    >>> rg.join(pieces, "").tolist()
    [['playing', 'ball'], []]
    >>> rg.join(rg.join(pieces, "")).tolist()
    ['playing ball', '']

    Items with axes, such as n-grams, need `axis`. It joins within each item, along that axis of
    `x.values`. `x` may then be a plain array too.

    >>> rg.join(rg.ngrams([["a", "b", "c"]], 2), axis=-1).tolist()
    [['a b', 'b c']]
    """
    if not isinstance(separator, str):
        raise TypeError(f"separator must be a string, not {type(separator).__name__}")
    if axis is not None:
        if level != -1:
            raise RaggedError("give either axis or level, not both")
        return _join_within_items(as_operand(x), separator, as_integer(axis, "axis"))
    values, lod = parts_of(as_tensor(x, "x", (separator,)))
    level, strings = level_index(lod, level), _as_strings(values, lod)
    if strings.ndim > 1:
        raise RaggedError(
            f"the items have shape {strings.shape[1:]}, and join takes single strings; axis=-1 "
            "joins the strings within each item, as for n-grams"
        )
    joined = _joined(strings, in_items(lod, level), separator, lod)
    return tensor_or_array(joined, outer_lod(lod, level))


def _join_within_items(x: Operand, separator: str, axis: int) -> Any:
    values, lod = parts_of(x)
    axis = item_axis(axis, values.shape, lod)
    strings = np.moveaxis(_as_strings(decided_by(values, separator), lod), axis, -1)
    *shape, length = strings.shape
    joined = _joined(strings, uniform(prod(shape), length), separator, lod)
    return tensor_or_array(joined.reshape(shape), lod)


def _as_strings(values: Array, lod: LoD) -> HostArray:
    dtype = dtype_of(values)
    if dtype.kind not in "TUO":
        raise TypeError(f"join takes strings, not {dtype}; take(words, ids) gives those of ids")
    if dtype.kind != "T":
        try:
            values = cast(values, np.dtype("T"), lambda index: describe_at(lod, lod.depth, index))
        except TypeError as error:
            raise with_no_dtype_to_pass(error) from None
    return np.asarray(values)


def _joined(strings: HostArray, segments: Segments, separator: str, lod: LoD) -> HostArray:
    joined = join_strings(strings.ravel(), segments, separator.encode())
    if isinstance(joined, int):
        item = joined // prod(strings.shape[1:])
        raise RaggedError(f"the string at {describe_at(lod, lod.depth, item)} is missing")
    return joined
