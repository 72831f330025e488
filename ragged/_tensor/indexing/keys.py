"""Reads the lists and arrays in the key of `x[key]`."""

from typing import Any

import numpy as np

from ragged._backend import as_array, to_host
from ragged._convert.no_items import decided_by
from ragged._tensor.base import BaseTensor, Operand
from ragged._tensor.nested import read_lists
from ragged._types import LISTS, HostArray, Nested

_FORMS = "integers, slices, ..., None, arrays of integers or bools, and ragged tensors of those"


def read_array_entry(entry: Any) -> HostArray | int:
    """An entry that is not an int, a slice, None or an ellipsis."""
    if isinstance(entry, BaseTensor):
        raise IndexError("a ragged index must be the only index; use two steps")
    if isinstance(entry, LISTS):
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
