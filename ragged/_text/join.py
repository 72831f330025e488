"""Joins the strings of each sequence."""

from math import prod
from typing import Any

import numpy as np

from ragged._backend import dtype_of
from ragged._convert.casting import cast
from ragged._core import join_strings
from ragged._errors import RaggedError, with_no_dtype_to_pass
from ragged._lod import LoD, describe_at, in_items, level_index, outer_lod
from ragged._ops.operands import TensorLike, as_tensor
from ragged._tensor.base import parts_of
from ragged._tensor.tensor import tensor_or_array
from ragged._types import HostArray, Level


def join(x: TensorLike, separator: str = " ", level: Level = -1) -> Any:
    """One string for each sequence at `level`: its items, with `separator` between them.

    It is a reduction, so it keeps the levels above, and each position of the item shape apart.

    >>> pieces = rg.tensor([[["play", "ing"], ["ball"]], []])
    >>> rg.join(pieces, "").tolist()
    [['playing', 'ball'], []]
    >>> rg.join(rg.join(pieces, "")).tolist()
    ['playing ball', '']
    """
    if not isinstance(separator, str):
        raise TypeError(f"separator must be a string, not {type(separator).__name__}")
    values, lod = parts_of(as_tensor(x, "x", (separator,)))
    level, dtype = level_index(lod, level), dtype_of(values)
    if dtype.kind not in "TUO":
        raise TypeError(f"join takes strings, not {dtype}; take(words, ids) gives those of ids")
    if dtype.kind != "T":
        try:
            values = cast(values, np.dtype("T"), lambda index: describe_at(lod, lod.depth, index))
        except TypeError as error:
            raise with_no_dtype_to_pass(error) from None
    if values.ndim == 1:
        return tensor_or_array(_joined(values, lod, level, separator), outer_lod(lod, level))
    joined = np.empty((lod.count(level), prod(values.shape[1:])), "T")
    for number, column in enumerate(values.reshape(len(values), joined.shape[1]).T):
        joined[:, number] = _joined(column, lod, level, separator)
    return tensor_or_array(joined.reshape(len(joined), *values.shape[1:]), outer_lod(lod, level))


def _joined(strings: HostArray, lod: LoD, level: int, separator: str) -> HostArray:
    joined = join_strings(strings.ravel(), in_items(lod, level), separator.encode())
    if isinstance(joined, int):
        raise RaggedError(f"the string at {describe_at(lod, lod.depth, joined)} is missing")
    return joined
