"""Reads the key of `x[key]`, and has the native code follow it."""

from typing import Any

import numpy as np

from ragged._backend import CPU, Backend, as_array, move_beside, to_host
from ragged._convert.no_items import decided_by
from ragged._core import follow_key, split_key
from ragged._errors import counted
from ragged._lod import LoD, describe_at, levels_of, outer_lod, trusted_lod
from ragged._lod.segments import uniform
from ragged._tensor.base import BaseTensor, Operand, with_values
from ragged._tensor.nested import read_lists
from ragged._tensor.sizes import read_sizes
from ragged._types import LISTS, Array, HostArray, Nested, Sizes

_FORMS = "integers, slices, ..., None, arrays of integers or bools, and ragged tensors of those"


def as_key(key: Any, values: Array) -> Any:
    """The key, with a list read into an array, or into a tensor that is where `values` are."""
    if not isinstance(key, list):
        return key
    key = _read_list_key(key)
    return with_values(key, move_beside(key.values, values)) if isinstance(key, BaseTensor) else key


def follow(
    backend: object, values: Array, lod: LoD, key: Any, item_axes: int
) -> tuple[Array, LoD | None, list[Any]]:
    """The rows that a key picks, their LoD or None for one item, and the entries for each item."""
    outer, inner = split_key(key, 1 + len(levels_of(lod)), item_axes, _read_array_entry)
    values, picked = follow_key(backend, values, lod, outer, _describe, _read_bound)
    return values, picked, inner


def item_key(backend: Backend, values: Array, entries: list[Any]) -> tuple[Any, ...]:
    """The key within one item. NumPy checks it first, since CuPy would wrap a bad index around."""
    if entries:
        shape_after(values.shape[1:], entries)
    return tuple(backend.from_host(e, values) if isinstance(e, np.ndarray) else e for e in entries)


def shape_after(item_shape: tuple[int, ...], entries: list[Any]) -> tuple[int, ...]:
    try:
        shape: tuple[int, ...] = np.broadcast_to(False, item_shape)[tuple(entries)].shape
    except (IndexError, OverflowError) as error:
        raise IndexError(f"in items of shape {item_shape}: {error}") from None
    return shape


def _read_bound(bound: Any, lod: LoD, level: int) -> Sizes:
    return read_sizes(bound, "a bound of the slice", lod, level)


def _read_array_entry(entry: Any) -> HostArray | int:
    """An entry that is not an int, a slice, None or an ellipsis."""
    if isinstance(entry, BaseTensor):
        raise IndexError("a ragged index must be the only index; use two steps")
    if isinstance(entry, LISTS):
        entry = _read_list_key(entry)
        if isinstance(entry, BaseTensor):
            raise IndexError("nested lists are a ragged index, which must be the only index")
    elif not hasattr(entry, "__array__") and not isinstance(entry, range):
        raise TypeError(f"cannot index with {type(entry).__name__}; the choices are {_FORMS}")
    array = decided_by(to_host(as_array(entry, "an index")), 0)  # an empty list holds integers
    if array.dtype.kind not in ("biu" if array.ndim else "iu"):
        raise TypeError(f"cannot index with {array.dtype}; the choices are {_FORMS}")
    return array if array.ndim else int(array)


def _read_list_key(key: Nested) -> Operand:
    """Nested lists as a tensor, and a flat list as an array."""
    read = read_lists(key)
    if type(read) is np.ndarray and read.dtype.kind == "O" and all(type(i) is int for i in read):
        raise IndexError(f"index {max(read, key=abs)} is out of range")
    return read


def _describe(lod: LoD, followed: list[Any], sequence: int, length: int) -> str:
    """Names a sequence that some entries have led to, by where it was before any indexing."""
    level = sum(entry is not None for entry in followed) - 1
    if level < 0:
        return f"a batch of {counted(length, 'sequence')}"
    # Follow the same key through a tensor whose items are the numbers of those sequences. That
    # has no level left for a new axis at the end, which would not change their order anyway.
    while followed[-1] is None:
        followed = followed[:-1]
    numbers = np.arange(lod.count(level))
    twin = outer_lod(lod, level) if level else trusted_lod((uniform(len(numbers), 1),), (None,))
    numbers, _ = follow_key(CPU, numbers, twin, followed, _describe, _read_bound)
    return f"{describe_at(lod, level, numbers[sequence])}, which has length {length}"
