"""Reads a size or a position, which may be one number or one for each sequence."""

from typing import Any, cast

import numpy as np

from ragged._arguments import as_integer
from ragged._backend import as_array, is_torch, to_host
from ragged._core import are_plain_integers
from ragged._errors import AlignmentError, RaggedError, counted, describe_level
from ragged._lod import LoD, describe_at, levels_of
from ragged._lod.alignment import check_levels
from ragged._tensor.base import BaseTensor, parts_of
from ragged._tensor.nested import read_lists
from ragged._types import LISTS, Array, Integers, Sizes

_LARGEST = 2**63 - 1  # no sequence is longer, so any larger size means the same


def read_sizes(given: Any, name: str, lod: LoD, level: int, minimum: int | None = None) -> Sizes:
    """One for each sequence at `level` is a flat array, or a tensor such as a reduction gives."""
    if are_plain_integers(given, minimum) and len(given) == levels_of(lod)[level].count:
        return cast(Integers, given)
    if type(given) is int or _is_one_number(given):
        return min(as_integer(given, name, minimum), _LARGEST)
    if isinstance(given, LISTS):
        given = read_lists(given)
    values, own = parts_of(given if isinstance(given, BaseTensor) else as_array(given, name))
    sizes, count = host_integers(values, name), levels_of(lod)[level].count
    if levels_of(own):
        if own.depth != level:
            raise AlignmentError(
                f"{name} has depth {own.depth}, but a number for each sequence at "
                f"{describe_level(level, lod.names)} takes depth {level}",
                expected=level,
                actual=own.depth,
            )
        check_levels(lod, own, ("x", name), level)
    elif len(sizes) != count:
        message = (
            f"{name} has {counted(len(sizes), 'number')} for {counted(count, 'sequence')} "
            f"at {describe_level(level, lod.names)}"
        )
        raise AlignmentError(message, level, (), count, len(sizes))
    if minimum is not None and count and sizes[sizes.argmin()] < minimum:
        first = int(np.argmax(sizes < minimum))
        raise RaggedError(
            f"{name} must be at least {minimum}, not {sizes[first]} "
            f"for {describe_at(lod, level, first)}"
        )
    return sizes


def size_at(sizes: Sizes, sequence: int) -> int:
    return sizes if isinstance(sizes, int) else int(sizes[sequence])


def host_integers(values: Array, name: str) -> Integers:
    """Flat integers of any back end, as the native code takes them."""
    if are_plain_integers(array := to_host(values)):
        return array
    if array.ndim != 1 or (array.dtype.kind not in "iu" and len(array)):
        raise TypeError(
            f"{name} must hold single integers, not {array.dtype} with item shape {array.shape[1:]}"
        )
    if array.dtype.kind == "u" and array.itemsize == 8:
        array = np.minimum(array, _LARGEST)
    return array.astype(np.int64, "C", copy=not array.flags.aligned)


def _is_one_number(given: Any) -> bool:
    if isinstance(given, LISTS):
        return False
    # torch lets any tensor of one element stand for an integer.
    return not getattr(given, "shape", ()) or (is_torch(given) and given.numel() == 1)
