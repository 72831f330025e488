"""Turns the items of a tensor into the keys that a mapping knows them by."""

from collections.abc import Mapping
from datetime import date, timedelta
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ragged._convert.casting import as_numpy_time
from ragged._convert.strings import numbered
from ragged._errors import RaggedError
from ragged._lod import LoD, outer_lod
from ragged._types import LISTS, HostArray, Integers, Nested

_TIMES = date, timedelta, np.datetime64, np.timedelta64
_SECONDS = {"W": 604_800, "D": 86_400, "h": 3600, "m": 60}
_ATTOSECONDS = {unit: 1000**n for n, unit in enumerate(["as", "fs", "ps", "ns", "us", "ms", "s"])}
_ATTOSECONDS |= {unit: seconds * _ATTOSECONDS["s"] for unit, seconds in _SECONDS.items()}


class Keys(NamedTuple):
    """What to look up, for the items of `lod`. Each item has keys of that `shape`.

    If repeats have been merged, `numbers` says which of the keys each element is.
    """

    keys: list[Any]
    lod: LoD
    shape: tuple[int, ...] = ()
    numbers: Integers | None = None


def keys_of(
    given: object, values: HostArray, lod: LoD, mapping: Mapping[Any, Any], whole: bool | None
) -> Keys:
    """`values` and `lod` are those of what was `given`. For `whole`, see `lookup`."""
    has_times = values.dtype.kind in "mM" or (values.size and isinstance(values.flat[0], _TIMES))
    is_in_tuples = lod.depth > 1 and isinstance(given, LISTS) and _ends_in_tuples(given, lod.depth)
    if whole is None and (is_in_tuples or values.ndim > 1):
        whole = _wants_tuples(mapping, values)
    if not whole and values.dtype.kind == "T":
        numbers, distinct = numbered(values.ravel())
        return Keys(distinct, lod, values.shape[1:], numbers)
    # `tolist` would turn some units of time into integers.
    elements = list(values.flat) if has_times else values.ravel().tolist()
    if whole and values.ndim > 1:
        found = Keys(_as_tuples(elements, values.shape, mapping), lod)
    elif whole and lod.depth > 1:
        tuples = [tuple(elements[a:b]) for a, b in pairwise(lod.offsets().tolist())]
        found = Keys(tuples, outer_lod(lod, lod.depth - 1))
    else:
        found = Keys(elements, lod, values.shape[1:])
    return found._replace(keys=_spelt_as_in(mapping, found.keys)) if has_times else found


def _ends_in_tuples(nested: Nested, depth: int) -> bool:
    """Whether the innermost lists are tuples, as n-grams that were made in Python are."""
    for _ in range(depth - 1):
        nested = [child for part in nested if isinstance(part, LISTS) for child in part]
    return any(isinstance(part, tuple) for part in nested)


def _wants_tuples(mapping: Mapping[Any, Any], values: HostArray) -> bool:
    if any(issubclass(kind, tuple) for kind in set(map(type, mapping.keys()))):
        return True
    if not hasattr(mapping, "__missing__"):
        return False
    # A defaultdict answers for any key, so the keys that it has may say nothing of those to come.
    if mapping and values.size and not any(element in mapping for element in values.flat):
        raise RaggedError(
            "the mapping makes up what it lacks, and has neither tuples nor any of these elements; "
            "pass whole=True to look up each item as a tuple, or whole=False for each element"
        )
    return not mapping


def _as_tuples(
    elements: list[Any], shape: tuple[int, ...], mapping: Mapping[Any, Any]
) -> list[tuple[Any, ...]]:
    """A flat tuple for each item, or tuples within a tuple if the mapping has it in that form."""

    def grouped(parts: list[Any], count: int, size: int) -> list[Any]:
        return list(zip(*[iter(parts)] * size, strict=True)) if parts else [()] * count

    flat = grouped(elements, shape[0], prod(shape[1:]))
    if len(shape) == 2:
        return flat
    for axis in reversed(range(1, len(shape))):
        elements = grouped(elements, prod(shape[:axis]), shape[axis])
    return [
        nested if nested in mapping else key for key, nested in zip(flat, elements, strict=True)
    ]


def _spelt_as_in(mapping: Mapping[Any, Any], keys: list[Any]) -> list[Any]:
    """Equal times of different types or units have different hashes, so find the mapping's own."""
    spellings = {_comparable(key): key for key in mapping.keys()}  # noqa: SIM118
    return [spellings.get(_comparable(key), _in_python(key)) for key in keys]


def _in_python(key: Any) -> Any:
    """As `tolist` gives it, from which the mapping may have been made."""
    if isinstance(key, tuple):
        return tuple(map(_in_python, key))
    return key.item() if isinstance(key, np.generic) else key


def _comparable(key: Any) -> object:
    if isinstance(key, tuple):
        return tuple(map(_comparable, key))
    time = as_numpy_time(key)
    if not isinstance(time, np.datetime64 | np.timedelta64):
        return key
    if np.isnat(time):
        return type(time), "NaT"
    if isinstance(time, np.datetime64) and np.datetime_data(time.dtype)[0] in ("Y", "M"):
        time = time.astype("M8[D]")
    unit, step = np.datetime_data(time.dtype)
    if unit not in _ATTOSECONDS:  # a number of months or years
        return key
    return type(time), int(time.astype(np.int64)) * step * _ATTOSECONDS[unit]
