"""Reads the key of `x[key]` into one entry per axis."""

import operator
from typing import Any

import numpy as np

from ragged._backend import as_array, is_array, to_host
from ragged._convert.no_items import decided_by
from ragged._errors import RaggedError
from ragged._tensor.nested import flatten_lists
from ragged._types import HostArray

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
    if type(entry) is int or entry is None or entry is Ellipsis:
        return entry
    if isinstance(entry, slice):
        parts = (entry.start, entry.stop, entry.step)
        entry = slice(*(None if part is None else operator.index(part) for part in parts))
        if entry.step == 0:
            raise RaggedError("slice step cannot be zero")
        return entry
    if hasattr(entry, "lod"):
        raise IndexError("a ragged index must be the only index; use two steps")
    array = decided_by(_as_host_array(entry), 0)  # an empty list holds integers
    if array is None or array.dtype.kind not in ("biu" if array.ndim else "iu"):
        kind = type(entry).__name__ if array is None else array.dtype
        raise TypeError(f"cannot index with {kind}; the choices are {_FORMS}")
    return array if array.ndim else int(array)


def _as_host_array(entry: Any) -> HostArray | None:
    if isinstance(entry, list | tuple):
        flat = flatten_lists(entry)
        if flat.levels:
            raise IndexError("nested lists are a ragged index, which must be the only index")
        if flat.values.dtype.kind == "O" and all(type(i) is int for i in flat.values):
            raise IndexError(f"index {max(flat.values, key=abs)} is out of range")
        return to_host(flat.values)
    if hasattr(entry, "__array__") or isinstance(entry, range):
        return to_host(as_array(entry, "an index"))
    return None


def _check_arrays_are_together(entries: list[Any]) -> None:
    """Where they are apart, NumPy moves their axis to the front, which ragged axes cannot do."""
    arrays = [i for i, entry in enumerate(entries) if isinstance(entry, np.ndarray)]
    if not arrays:
        return
    picks = [i for i, entry in enumerate(entries) if isinstance(entry, np.ndarray | int)]
    is_in_front = len(arrays) == 1 and picks.index(arrays[0]) == arrays[0]
    if not is_in_front and picks[-1] - picks[0] >= len(picks):
        raise IndexError("array and integer indices with a slice between them need two steps")
