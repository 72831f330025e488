"""Takes an Arrow array apart into checked levels and a flat array of items."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from ragged import _core
from ragged._errors import LoDError, Problem
from ragged._io.arrow.extensions import extension_of
from ragged._io.arrow.library import DTYPE_KEY, LEVEL_KEY, pa
from ragged._io.records import Fault, null_reason
from ragged._lod.parsing import check_depth
from ragged._lod.segments import Segments, level_from_lengths, path_of, range_indices, uniform
from ragged._types import HostArray, Integers


class Layout:
    """The levels, names, item shape and flat items of one Arrow array.

    Null lists are read as empty, and `null_faults` lists them with the other nulls. `first_row` is
    where `array` starts in its column, which is called `name` if it has one.
    """

    def __init__(self, array: Any, field: Any, name: str | None, first_row: int = 0) -> None:
        self.name, self.first_row, self.rows = name, first_row, len(array)
        self.levels: list[Segments] = []
        self.names: list[str | None] = []
        self.item_shape: list[int] = []
        # The depth and flat indices of nulls, and whether they stand for lists.
        self._nulls: list[tuple[int, Integers, bool]] = []
        # The name of an extension type whose meaning the levels and items do not carry.
        self.unknown_extension: str | None = None
        self.validate(array)
        array = self._without_extension(array, field)
        while (inner := self._unwrap(array)) is not None:
            if hasattr(array.type, "value_field"):
                field = array.type.value_field
                array = self._without_extension(inner, field)
            else:  # the values of a dictionary or a tensor type have no field of their own
                array = self._without_extension(inner, pa.field("", inner.type))
        self.items, self.metadata = array, field.metadata or {}
        if not self._holds_times():
            self._note_nulls(array, is_list=False)

    @property
    def item_count(self) -> int:
        return self.levels[-1].total if self.levels else self.rows

    def validate(self, array: Any, full: bool = False) -> None:
        """Arrow's functions trust their input, so it has to be checked before they get it."""
        try:
            array.validate(full=full)
        except (pa.ArrowInvalid, pa.ArrowIndexError) as error:
            raise self.damage(0, str(error)) from None

    def damage(self, index: int, reason: str) -> LoDError:
        message = f"{self.name or 'the Arrow array'} is damaged: {reason}"
        return LoDError(message, [Problem(len(self.levels), index, reason)])

    def null_faults(self, of_lists: bool = True) -> Iterator[Fault]:
        """One for each row that has a null, in order."""
        found = [nulls for nulls in self._nulls if of_lists or not nulls[2]]
        if not found:
            return
        kinds = np.repeat(np.arange(len(found)), [len(indices) for _, indices, _ in found])
        indices = np.concatenate([indices for _, indices, _ in found])
        rows = np.concatenate([self._rows_of(depth, indices) for depth, indices, _ in found])
        for first in np.unique(rows, return_index=True)[1]:
            depth, _, is_list = found[kinds[first]]
            row, *path = path_of(indices[first], self.levels[:depth])
            yield Fault(self.first_row + row, self.name, tuple(path), null_reason(is_list), is_list)

    def _holds_times(self) -> bool:
        """Among times, a null is no fault: it is NumPy's NaT."""
        kind, types = self.items.type, pa.types
        if kind == pa.int64():
            return self.metadata.get(DTYPE_KEY, b"")[1:3] in (b"M8", b"m8")
        return bool(types.is_timestamp(kind) or types.is_date(kind) or types.is_duration(kind))

    def _rows_of(self, depth: int, indices: Integers) -> Integers:
        """The outermost rows that these sequences or items are in."""
        for level in reversed(self.levels[:depth]):
            indices = level.offsets.searchsorted(indices, side="right") - 1
        return indices

    def _without_extension(self, array: Any, field: Any) -> Any:
        extension = extension_of(field)
        if extension is None or isinstance(array.type, pa.FixedShapeTensorType):
            return array
        if not extension.is_understood:
            self.unknown_extension = extension.name
        try:
            return extension.as_plain(getattr(array, "storage", array))
        except (ValueError, pa.ArrowException) as error:
            raise self.damage(0, str(error)) from None

    def _unwrap(self, array: Any) -> Any:
        """The array within this one, or None if it holds the items."""
        kind = array.type
        if isinstance(kind, pa.FixedShapeTensorType) and not _is_permuted(kind):
            items = self._unwrap(array.storage)
            self.item_shape[-1:] = kind.shape
            return items
        if pa.types.is_dictionary(kind):
            self.validate(array, full=True)
            return without_views(array.dictionary).take(array.indices)
        if pa.types.is_fixed_size_list(kind):
            self._note_nulls(array, is_list=False)
            self.item_shape.append(kind.list_size)
            return array.values.slice(array.offset * kind.list_size, len(array) * kind.list_size)
        if isinstance(
            kind, pa.ListType | pa.LargeListType | pa.ListViewType | pa.LargeListViewType
        ):
            return self._unwrap_lists(array)
        return None

    def _unwrap_lists(self, array: Any) -> Any:
        """Adds the level of these lists, and returns what is in them."""
        while self.item_shape:  # with ragged lists inside, these were levels after all
            self._add_level(uniform(self.item_count, self.item_shape.pop(0)), None)
        is_null = self._note_nulls(array, is_list=True)
        is_large = isinstance(array.type, pa.LargeListType | pa.LargeListViewType)
        dtype, values = np.int64 if is_large else np.int32, array.values
        if len(array) == 0:
            level, values = uniform(0, 0), values.slice(0, 0)
        elif isinstance(array.type, pa.ListViewType | pa.LargeListViewType):
            self.validate(array, full=True)
            starts, lengths = (numbers_in(array, dtype, buffer) for buffer in (1, 2))
            level, values = self._gathered(values, starts, lengths, is_null)
        else:
            offsets = numbers_in(array, dtype, extra=1)
            level = Segments(self.checked_offsets(offsets, len(values)))
            if is_null is not None and level.lengths[is_null].any():
                self.validate(values, full=True)
                level, values = self._gathered(values, offsets[:-1], level.lengths, is_null)
            else:
                values = values.slice(offsets[0], level.total)
        name = (array.type.value_field.metadata or {}).get(LEVEL_KEY)
        self._add_level(level, None if name is None else name.decode(errors="replace"))
        return values

    def checked_offsets(self, offsets: HostArray, end: int) -> Integers:
        """Our own copy, from zero: whoever lent them could still change them."""
        rebased = _core.rebased(offsets)
        if rebased is None:
            index = int(np.argmax(np.diff(offsets, prepend=0) < 0))
            before = offsets[index - 1] if index else 0
            place = f"at level {len(self.levels)}, index {index}"
            raise self.damage(index, f"{place}, offsets go back from {before} to {offsets[index]}")
        if offsets[-1] > end:
            reason = f"at level {len(self.levels)}, offsets end at {offsets[-1]} of {end}"
            raise self.damage(len(offsets) - 1, reason)
        return rebased

    def _gathered(
        self, values: Any, starts: HostArray, lengths: HostArray, is_null: HostArray | None
    ) -> tuple[Segments, Any]:
        """The level and values of lists that need not lie end to end."""
        level = level_from_lengths(lengths if is_null is None else np.where(is_null, 0, lengths))
        shifts = (starts - level.offsets[:-1])[level.lengths > 0]
        if (shifts == shifts[:1]).all():
            return level, values.slice(shifts[0] if len(shifts) else 0, level.total)
        indices = range_indices(starts.astype(np.int64), level)
        try:
            return level, without_views(values).take(indices)
        except pa.ArrowNotImplementedError:  # there are string views further in
            return level, pa.concat_arrays(list(map(values.slice, starts, level.lengths)))

    def _add_level(self, level: Segments, name: str | None) -> None:
        self.levels.append(level)
        self.names.append(None if name in self.names else name)
        check_depth(len(self.levels))

    def _note_nulls(self, array: Any, is_list: bool) -> HostArray | None:
        """Keeps any nulls for `null_faults`, and returns their mask."""
        if not array.null_count:
            return None
        is_null: HostArray = array.is_null().to_numpy(zero_copy_only=False)
        indices = np.flatnonzero(is_null) // prod(self.item_shape)
        self._nulls.append((len(self.levels), indices, is_list))
        return is_null


def numbers_in(array: Any, dtype: Any, buffer: int = 1, extra: int = 0) -> HostArray:
    """A view of the part of a buffer that belongs to `array`."""
    if len(array) == 0:
        return np.zeros(extra, dtype)
    start = array.offset * np.dtype(dtype).itemsize
    return np.frombuffer(array.buffers()[buffer], dtype, len(array) + extra, start)


def without_views(array: Any) -> Any:
    """Strings and bytes laid end to end. `array` must have been validated in full."""
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return next((array.cast(plain[view]) for view in plain if array.type == view), array)


def _is_permuted(kind: Any) -> bool:
    order = getattr(kind, "permutation", None) or []
    return order != sorted(order)
