"""Reads the key of `x[key]` into one entry per axis."""

import operator
from typing import Any

import numpy as np

from ragged._backend import as_array, is_array, to_host
from ragged._convert.no_items import decided_by
from ragged._errors import RaggedError
from ragged._tensor.base import BaseTensor, Operand
from ragged._tensor.nested import read_lists
from ragged._types import Nested

_FORMS = "integers, slices, ..., None, arrays of integers or bools, and ragged tensors of those"


def split_key(key: Any, ragged_axes: int, item_axes: int) -> tuple[list[Any], list[Any]]:
    """The entries for the batch and ragged axes, and those for the item axes."""
    entries = [_read_entry(entry) for entry in (key if isinstance(key, tuple) else (key,))]
    _check_arrays_are_together(entries)
    used = sum(map(_axes_taken, entries))
    if used > ragged_axes + item_axes:
        raise IndexError(f"{used} indices for a tensor with {ragged_axes + item_axes} axes")
    dots = [i for i, entry in enumerate(entries) if entry is Ellipsis]
    if len(dots) > 1:
        raise IndexError("an index can have only one ...")
    if dots:
        entries[dots[0] : dots[0] + 1] = [slice(None)] * (ragged_axes + item_axes - used)

    end = 0
    while end < len(entries) and ragged_axes:
        ragged_axes -= entries[end] is not None
        end += 1
    outer, inner = entries[:end], entries[end:]
    if any(map(is_array, outer)):
        if any(map(is_array, inner)):
            raise IndexError("arrays cannot index both sequences and item axes; use two steps")
        if any(entry.ndim > 1 for entry in outer if is_array(entry)):
            raise IndexError("an array that indexes sequences must be one-dimensional")
    return outer, inner


def _axes_taken(entry: Any) -> int:
    if isinstance(entry, np.ndarray) and entry.dtype.kind == "b":
        return entry.ndim
    return entry is not None and entry is not Ellipsis


def _read_entry(entry: Any) -> Any:
    """An int, a slice of ints, None, an ellipsis or an array on the host."""
    if type(entry) is int or entry is None or entry is Ellipsis:
        return entry
    if isinstance(entry, slice):
        parts = (entry.start, entry.stop, entry.step)
        entry = slice(*(None if part is None else operator.index(part) for part in parts))
        if entry.step == 0:
            raise RaggedError("slice step cannot be zero")
        return entry
    if isinstance(entry, BaseTensor):
        raise IndexError("a ragged index must be the only index; use two steps")
    if isinstance(entry, list | tuple):
        entry = read_list_key(entry)
        if isinstance(entry, BaseTensor):
            raise IndexError("nested lists are a ragged index, which must be the only index")
    elif not hasattr(entry, "__array__") and not isinstance(entry, range):
        raise TypeError(f"cannot index with {type(entry).__name__}; the choices are {_FORMS}")
    array = decided_by(to_host(as_array(entry, "an index")), 0)  # an empty list holds integers
    if array.dtype.kind not in ("biu" if array.ndim else "iu"):
        raise TypeError(f"cannot index with {array.dtype}; the choices are {_FORMS}")
    return array if array.ndim else int(array)


def read_list_key(key: Nested) -> Operand:
    """Nested lists as a tensor, and a flat list as an array."""
    read = read_lists(key)
    if type(read) is np.ndarray and read.dtype.kind == "O" and all(type(i) is int for i in read):
        raise IndexError(f"index {max(read, key=abs)} is out of range")
    return read


def _check_arrays_are_together(entries: list[Any]) -> None:
    """Where they are apart, NumPy moves their axis to the front, which ragged axes cannot do."""
    arrays = [i for i, entry in enumerate(entries) if isinstance(entry, np.ndarray)]
    if not arrays:
        return
    picks = [i for i, entry in enumerate(entries) if isinstance(entry, np.ndarray | int)]
    is_in_front = len(arrays) == 1 and picks.index(arrays[0]) == arrays[0]
    if not is_in_front and picks[-1] - picks[0] >= len(picks):
        raise IndexError("array and integer indices with a slice between them need two steps")
