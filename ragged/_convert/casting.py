"""Converts Python values and arrays to a dtype, and refuses to lose anything on the way."""

import reprlib
import warnings
from collections import defaultdict
from collections.abc import Callable
from datetime import date, timedelta
from typing import Any, TypeAlias

import numpy as np

from ragged._backend import astype, to_host
from ragged._backend.dtypes import is_float, is_number
from ragged._core import numbers_in, surely_fits
from ragged._errors import RaggedError, needs_dtype
from ragged._types import Array, Dtype, HostArray

# Says where the item with a flat index is, for an error message.
Place: TypeAlias = Callable[[int], str]


def cast(array: Array, dtype: Dtype, place: Place) -> Array:
    """`array` as `dtype`. Floats may round to a float dtype; anything else must be exact."""
    if not isinstance(array, np.ndarray):  # checked on the host, but converted where it is
        cast(to_host(array), dtype, place)
        return to_host(array).astype(dtype) if dtype.kind == "O" else astype(array, dtype)
    if array.dtype == dtype or surely_fits(array, dtype) or dtype.kind == "O" or array.size == 0:
        return array.astype(dtype, copy=False)
    if array.dtype.kind == "O":
        width = array.size // len(array)
        items = array_of(array.ravel().tolist(), dtype, lambda i: place(i // width))
        return items.reshape(array.shape)
    if _family(array.dtype) != _family(dtype):
        raise TypeError(f"{_show(array.flat[0])} at {place(0)} cannot be stored as {dtype}")
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
        try:
            converted = _astype(array, dtype)
            lost = _lost(array, converted)
        except OverflowError:  # of a time, since NumPy 2.5; before that it wrapped around
            lost = np.reshape([_overflows(item, dtype) for item in array.flat], array.shape)
    if lost.any():
        first = np.unravel_index(int(lost.argmax()), lost.shape)
        raise _misfit(array[first], dtype, place(int(first[0])))
    return converted


def cast_exactly(array: HostArray, dtype: Dtype, place: Place) -> HostArray:
    """`cast`, which refuses to round a float too."""
    converted: HostArray = cast(array, dtype, place)
    if array.dtype != dtype and (is_float(array.dtype) or array.dtype.kind == "c"):
        is_rounded = (converted.astype(array.dtype) != array) & (array == array)
        if len(found := np.argwhere(is_rounded)):
            raise _misfit(array[tuple(found[0])], dtype, place(int(found[0, 0])))
    return converted


def array_of(items: list[Any], dtype: Dtype | None, place: Place) -> Array:
    """A one-dimensional array of these scalars, of the dtype given or else inferred."""
    if dtype is not None and dtype.kind == "O":
        return np.fromiter(items, object, len(items))
    if (numbers := numbers_in([items])) is not None:  # they are all ints, or all floats
        return numbers[0] if dtype is None else cast(numbers[0], dtype, place)
    if dtype is not None and dtype.kind in "mM":
        items = list(map(as_numpy_time, items))
    kinds = set(map(type, items))
    if type(None) in kinds:
        index = next(i for i, item in enumerate(items) if item is None)
        raise needs_dtype(f"None at {place(index)} is not a value", "object to keep it")
    has_units = not kinds.isdisjoint((np.datetime64, np.timedelta64))
    if len(kinds) <= 1 and not has_units:
        array = _array_of_one_type(items, place)
        return _cast_group(array, _inferred(array.dtype, items) if dtype is None else dtype, place)

    # NumPy would convert mixed types in one go, and round or stringify without a word.
    indices = defaultdict(list)
    for index, item in enumerate(items):
        indices[type(item), getattr(item, "dtype", None) if has_units else None].append(index)
    groups = [(group, _within(group, place)) for group in indices.values()]
    arrays = [_array_of_one_type([items[i] for i in group], at) for group, at in groups]
    if dtype is None:
        dtype = common_dtype(arrays, lambda i: place(groups[i][0][0]))
        dtype = _inferred(dtype, items)
    parts = [_cast_group(array, dtype, at) for array, (_, at) in zip(arrays, groups, strict=True)]
    order = np.concatenate(list(indices.values())).argsort()
    return np.concatenate(parts, dtype=dtype)[order]


def common_dtype(arrays: list[HostArray], place: Place) -> Dtype:
    """The dtype that NumPy would promote to, unless that would turn numbers into text."""
    dtypes = list(dict.fromkeys(array.dtype for array in arrays))
    if len(dtypes) == 1:
        return dtypes[0]
    # Integers that are too large for NumPy are held as objects, but are numbers all the same.
    families = [
        "number" if a.dtype.kind == "O" and type(a.flat[0]) is int else _family(a.dtype)
        for a in arrays
    ]
    typed = [i for i, family in enumerate(families) if family != "O"]
    for i in typed:
        if families[i] != families[typed[0]]:
            raise needs_dtype(
                f"{_show(arrays[i].flat[0])} at {place(i)} cannot share a dtype with "
                f"{_show(arrays[typed[0]].flat[0])} at {place(typed[0])}",
                "object to keep both",
            )
    try:
        return np.result_type(*dtypes)
    except TypeError:
        listed = " and ".join(map(str, dtypes))
        raise needs_dtype(f"{listed} have no common dtype") from None


def as_numpy_time(item: Any) -> Any:
    """A date, a time with no zone or a duration, as NumPy's. Anything else is left alone."""
    if getattr(item, "tzinfo", None) is not None:
        return item
    if isinstance(item, date | timedelta) and hasattr(item, "to_numpy"):
        return item.to_numpy()  # of pandas, whose nanoseconds NumPy would drop
    if isinstance(item, date):
        return np.datetime64(item)
    return np.timedelta64(item) if isinstance(item, timedelta) else item


def _within(indices: list[int], place: Place) -> Place:
    """`place`, for an index into the items at `indices`."""
    return lambda i: place(indices[i])


def _array_of_one_type(items: list[Any], place: Place) -> HostArray:
    """An array that holds them exactly: of objects, if no other dtype is sure to."""
    first = items[0] if items else 0.0
    if isinstance(first, str):
        try:
            return np.array(items, np.dtypes.StringDType())
        except (UnicodeError, TypeError):
            index = next(i for i, item in enumerate(items) if has_surrogates(item))
            raise _misfit(items[index], np.dtypes.StringDType(), place(index)) from None
    if not isinstance(first, int | float | complex | bytes | np.generic | np.ndarray):
        return np.fromiter(items, object, len(items))
    array = np.array(items)
    # NumPy turns integers into floats once one passes 2**63, and strips zeros off the end of bytes.
    if isinstance(first, int) and array.dtype.kind == "f":
        return np.fromiter(items, object, len(items))
    return cast_objects(items, array.dtype, place) if isinstance(first, bytes) else array


def _inferred(dtype: Dtype, items: list[Any]) -> Dtype:
    """NumPy's choice for numbers that are held as objects for now, so as not to round them."""
    if dtype.kind == "O" and all(isinstance(item, int | float | np.number) for item in items):
        return np.array(items).dtype
    return dtype


def has_surrogates(text: str) -> bool:
    return text.encode(errors="ignore").decode() != text


def _cast_group(array: HostArray, dtype: Dtype, place: Place) -> Array:
    if array.dtype.kind == "O" and dtype.kind != "O":
        return cast_objects(array.tolist(), dtype, place)
    return cast(array, dtype, place)


def cast_objects(items: list[Any], dtype: Dtype, place: Place) -> HostArray:
    """Casts values that NumPy has no exact dtype for, such as huge integers."""
    try:
        with np.errstate(all="ignore"):
            converted = np.array(items, dtype)
        if converted.tolist() == items:
            return converted
    except (TypeError, ValueError, OverflowError):
        pass
    if len(items) == 1:
        raise _misfit(items[0], dtype, place(0))
    half = len(items) // 2  # bisect for the first that fails
    head = cast_objects(items[:half], dtype, place)
    return np.concatenate([head, cast_objects(items[half:], dtype, lambda i: place(i + half))])


def _family(dtype: Dtype) -> str:
    """Values can be cast within a family: numbers, text, or any one other kind."""
    return "number" if is_number(dtype) else "U" if dtype.kind == "T" else dtype.kind


def _astype(array: HostArray, dtype: Dtype) -> HostArray:
    if array.dtype.kind == "T" and dtype.itemsize == 0:  # NumPy will not pick a width itself
        return np.array(array.tolist(), dtype)
    return array.astype(dtype)


def _overflows(item: np.generic, dtype: Dtype) -> bool:
    try:
        np.array(item).astype(dtype).astype(item.dtype)
    except OverflowError:
        return True
    return False


def _lost(before: HostArray, after: HostArray) -> Any:
    """Which elements a cast has changed by more than rounding one float to another."""
    source, target = before.dtype, after.dtype
    if (is_float(source) or source.kind == "c") and (is_float(target) or target.kind == "c"):
        lost = np.isfinite(before) & ~np.isfinite(after)
        if source.kind == "c" and target.kind != "c":
            lost |= before.imag != 0
        return lost
    lost = (after.astype(source) != before) & ((before == before) | (after == after))
    # A value that wrapped around or saturated can come back looking unchanged.
    for numbers, limits in ((before, target), (after, source)):
        if limits.kind in "iu" and numbers.dtype.kind in "iu":
            # NumPy 2.0 can corrupt memory if it compares an array with an int beyond its range.
            own, other = np.iinfo(numbers.dtype), np.iinfo(limits)
            lost |= (numbers < max(own.min, other.min)) | (numbers > min(own.max, other.max))
        elif limits.kind in "iu" and numbers.dtype.kind not in "bc":
            wide = numbers.astype(np.float64)
            lost |= (wide < np.iinfo(limits).min) | (wide >= np.iinfo(limits).max + 1)
    return lost


def _show(value: Any) -> str:
    return reprlib.repr(value.item() if getattr(value, "shape", None) == () else value)


def _misfit(value: Any, dtype: Dtype, place: str) -> RaggedError:
    return RaggedError(
        f"{_show(value)} at {place} does not fit {dtype} exactly; use a dtype that does"
    )
