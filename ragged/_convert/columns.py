"""Recognises the containers, other than lists, in which other libraries hand out nested data."""

from collections.abc import Iterable, Mapping, Set, Sized
from typing import Any

import numpy as np

from ragged import _core
from ragged._backend import is_array
from ragged._types import LISTS


def is_column(x: object) -> bool:
    """Whether `x` is a run of entries, such as a Series, a dataset's column or a generator."""
    if is_array(x) or not isinstance(x, Iterable) or isinstance(x, str | bytes | Mapping | Set):
        return False
    is_table = len(getattr(x, "shape", ())) > 1
    return not is_table and not hasattr(x, "to_pylist")  # pyarrow's entries are not Python values


def column_as_list(x: Any) -> Any:
    """A column as a list, unless it converts to a plain array. Anything else is left alone.

    So is a generator: an operation may have to look at its operand twice.
    """
    if isinstance(x, LISTS) or not is_column(x) or not isinstance(x, Sized):
        return x
    if isinstance(x, range | memoryview | bytearray):
        return x
    is_plain = hasattr(x, "__array__") and not _core.is_list_in_array(np.asarray(x))
    return x if is_plain else list(x)  # type: ignore[call-overload]
