"""`x[key] = value`: finds the rows that the key reads, checks the value, and only then writes."""

from typing import Any, NamedTuple

import numpy as np

from ragged._backend import CPU, Backend, as_array, backend_of
from ragged._convert.casting import cast
from ragged._convert.fills import as_fill
from ragged._convert.no_items import is_undecided
from ragged._core import item_shape_of, trusted_tensor
from ragged._errors import AlignmentError, with_no_dtype_to_pass
from ragged._lod import LoD, describe_at
from ragged._lod.alignment import check_levels
from ragged._tensor.base import BaseTensor, Operand, lod_of, parts_of, values_of, with_values
from ragged._tensor.elementwise import line_up, written_out
from ragged._tensor.indexing.keys import as_key, follow, item_key, shape_after
from ragged._tensor.indexing.ragged_keys import RowNumbers, rows_by_tensor
from ragged._tensor.nested import blank_like, read_lists, with_depth
from ragged._types import LISTS, Array

_NO_BYTES = np.dtype([])  # for an array of which only the shape matters


class _Place(NamedTuple):
    """The elements that an assignment to `x[key]` writes to, and their structure."""

    rows: slice | Array  # of the values: a slice, row numbers or a mask
    total: int  # how many those are
    lod: LoD | None  # None if the key picks one item
    within: list[Any]  # the entries for the item axes

    @property
    def depth(self) -> int:
        return 0 if self.lod is None else self.lod.depth


def assign(x: BaseTensor, key: Any, value: Any) -> None:
    values, lod = parts_of(x)
    backend, place = backend_of(values), _find(values, lod, as_key(key, values))
    backend.check_writable(values, "x.values")
    item_shape = item_shape_of(values)
    if place.within:
        item_shape = shape_after(item_shape, place.within)
    with backend.using(values):
        try:
            value = _read(backend, value, values, place, item_shape)
        except TypeError as error:
            raise with_no_dtype_to_pass(error) from None
        source = _lined_up(value, place, item_shape)
        if not place.total:
            return
        if backend is not CPU or np.may_share_memory(source, values):
            source = backend.astype(source, backend.dtype_of(source), True)  # it may be part of x
        _write(backend, values, place, source, has_rows=source.ndim > len(item_shape))


def _find(values: Array, lod: LoD, key: Any) -> _Place:
    if isinstance(key, BaseTensor):
        rows, picked = rows_by_tensor(values, lod, key)
        return _Place(rows, picked.num_items, picked, [])
    rows, left, within = follow(RowNumbers(), range(len(values)), lod, key, values.ndim - 1)
    if isinstance(rows, range) or len(rows) == 1:
        first = int(rows[0]) if len(rows) else 0
        return _Place(slice(first, first + len(rows)), len(rows), left, within)
    return _Place(rows, len(rows), left, within)


def _read(
    backend: Backend, value: Any, values: Array, place: _Place, item_shape: tuple[int, ...]
) -> Operand:
    """A tensor or a plain array, with the dtype of `values` and where they are."""
    # Values with no items to infer a dtype from accept a value of any dtype.
    dtype = np.dtype(object) if is_undecided(values) else backend.dtype_of(values)
    value = list(value) if isinstance(value, range) else value
    if isinstance(value, LISTS) and not dtype.names:
        value, depth = read_lists(value, dtype), place.depth
        if not len(values_of(value)):
            value = blank_like(value, np.empty((0, *item_shape), dtype), depth)
        value = with_depth(value, min(depth, lod_of(value).depth))  # deeper lists are items
        return with_values(value, backend.from_host(values_of(value), values))
    if type(value) is np.ndarray and not value.ndim:
        value = value[()]
    if not isinstance(value, BaseTensor):
        if isinstance(value, np.generic) or not hasattr(value, "__array__"):
            return backend.from_host(as_fill(value, dtype, (), "value"), values).reshape(())
        value = as_array(value, "the value")
    backend_of(values, value)  # which refuses a value on another device
    given, lod = parts_of(value)
    if backend.dtype_of(given) == dtype:
        return value

    def describe(index: int) -> str:
        return f"{describe_at(lod, lod.depth, index)} of the value"

    fitted = cast(given if given.ndim else given.reshape(1), dtype, describe)
    return with_values(value, fitted.reshape(given.shape))


def _lined_up(value: Any, place: _Place, item_shape: tuple[int, ...]) -> Array:
    """An array that broadcasts to a row for each of those at `place`."""
    given, own = parts_of(value)
    if not given.ndim:
        return given
    shape = item_shape if place.lod is None else (place.total, *item_shape)
    if own.depth > (depth := place.depth):
        message = f"the value has depth {own.depth}, but x[key] has depth {depth}"
        raise AlignmentError(message, depth, (), depth, own.depth)
    stand_in = np.empty(shape, _NO_BYTES)
    if place.lod is not None and depth:
        if own.depth:
            check_levels(place.lod, own, ("x[key]", "the value"))
        stand_in = trusted_tensor(stand_in, place.lod)
        try:
            (_, given), _, _ = line_up([stand_in, value])
        except AlignmentError:
            if own.depth:
                raise
            raise AlignmentError(
                f"a plain array of shape {tuple(given.shape)} does not fit x[key], of shape "
                f"{stand_in.shape}: for a row per sequence use ragged.expand(array, x[key]), and "
                "for a row per item x[key].with_values(array)"
            ) from None
        given = written_out(given)
    sizes = zip(reversed(given.shape), reversed(shape), strict=False)
    if given.ndim > len(shape) or any(size not in (1, wanted) for size, wanted in sizes):
        message = f"the value has shape {tuple(value.shape)}, but x[key] has {stand_in.shape}"
        raise AlignmentError(message)
    return given


def _write(backend: Backend, values: Array, place: _Place, source: Array, has_rows: bool) -> None:
    rows = place.rows
    if backend is not CPU and isinstance(rows, np.ndarray):
        # If a row is named twice, NumPy keeps the last value. torch and CuPy might keep any.
        if not (rows[1:] > rows[:-1]).all():
            lasts = len(rows) - 1 - np.unique(rows[::-1], return_index=True)[1]
            is_spread = has_rows and len(source) > 1
            rows, source = rows[lasts], backend.rows_at(source, lasts) if is_spread else source
        rows = backend.from_host(rows, values)
    is_view = isinstance(rows, slice)
    if not is_view and not place.within:
        backend.put_rows(values, rows, source)
        return
    block = values[rows] if is_view else backend.get_rows(values, rows)
    within = item_key(backend, values, place.within) or (...,)
    if place.lod is None:
        block[0, ...][within] = source
    else:
        block[(slice(None), *within)] = source
    if not is_view:
        backend.put_rows(values, rows, block)
