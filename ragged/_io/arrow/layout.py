"""Takes an Arrow array apart into checked levels and a flat array of items."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from ragged import _core
from ragged._backend.dtypes import dtype_named
from ragged._errors import LoDError, Problem
from ragged._io.arrow.extensions import extension_of
from ragged._io.arrow.item_types import item_type, unreadable
from ragged._io.arrow.library import DTYPE_KEY, LEVEL_KEY, pa
from ragged._io.records.faults import Flaw, flaw_at, null_reason
from ragged._io.records.fields import EACH, Route, name_of
from ragged._io.records.kinds import LIST, OBJECT, Kind, ValueType
from ragged._lod.parsing import check_depth
from ragged._lod.segments import Levels, Segments, level_from_lengths, range_indices, uniform
from ragged._types import HostArray, Integers, Names

_VIEWS = pa.ListViewType, pa.LargeListViewType
_LARGE = pa.LargeListType, pa.LargeListViewType
_LISTS = pa.ListType, pa.LargeListType, *_VIEWS


class Stage(NamedTuple):
    """The `count` values at one route. `flaws` are their nulls, and those of what holds them."""

    holds: ValueType
    levels: Levels
    count: int  # type: ignore[assignment]
    is_null: HostArray | None
    flaws: list[Flaw]

    @property
    def value_count(self) -> int:
        return self.count - (0 if self.is_null is None else int(self.is_null.sum()))


class Layout:
    """The levels, names, item shape and flat items of one Arrow array, down to any struct.

    Null lists are read as empty. `first_row` is where the array starts in its column. For a member
    of a struct, `parent` is the layout that ends in that struct.
    """

    def __init__(
        self, array: Any, field: Any, route: Route, first_row: int, parent: "Layout | None" = None
    ) -> None:
        self.route, self.name, self.first_row = route, name_of(route), first_row
        self.rows: int = parent.rows if parent else len(array)
        self.levels: Levels = parent.levels if parent else ()
        self.names: Names = parent.names if parent else ()
        self.item_shape: list[int] = []
        self.stages: dict[Route, Stage] = {}
        self._last_stage: Stage | None = parent.stages[parent.route] if parent else None
        # The masks of the fixed-size lists that make up the item shape, and of their elements.
        self._null_masks: list[HostArray | None] = []
        # The name of an extension type whose meaning the levels and items do not carry.
        self._unknown_extension: str | None = None
        self.validate(array)
        array = self._as_plain(array, field)
        while True:
            inner_field = getattr(array.type, "value_field", None)
            if (inner := self._unwrap(array, inner_field)) is None:
                break
            if inner_field is None:  # the values of a dictionary or a tensor type have none
                array = self._as_plain(inner, pa.field("", inner.type))
            else:
                array, field = self._as_plain(inner, inner_field), inner_field
        self.items = array
        self.item_type = self._item_type(field)
        if self.item_type is OBJECT:
            self._make_levels_of_shape()
        self._null_masks.append(_null_mask(array))
        self.null_elements = _any_of(self._null_masks, len(array))
        is_null = self.null_elements
        if is_null is not None and self.item_shape:
            is_null = np.asarray(is_null.reshape(-1, prod(self.item_shape)).any(axis=1))
        self._add_stage(self.item_type, is_null)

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

    def _item_type(self, field: Any) -> ValueType:
        kind = self.items.type
        if self._unknown_extension:
            return unreadable(str(kind), f"the extension type {self._unknown_extension}")
        if isinstance(kind, pa.StructType):
            return OBJECT
        if isinstance(kind, pa.ExtensionType):  # as the storage of another; it cannot be cached
            return unreadable(str(kind), str(kind))
        name = (field.metadata or {}).get(DTYPE_KEY)
        try:
            declared = None if name is None else dtype_named(name.decode())
        except (TypeError, UnicodeError, SyntaxError):
            raise self.damage(0, f"{name!r} is not a dtype") from None
        return item_type(kind, declared, tuple(self.item_shape))

    def _as_plain(self, array: Any, field: Any) -> Any:
        array = self._without_extension(array, field)
        if not isinstance(array.type, pa.MapType):
            return array
        entry = pa.struct([array.type.key_field, array.type.item_field])
        return array.view(pa.list_(pa.field("entries", entry, nullable=False)))

    def _without_extension(self, array: Any, field: Any) -> Any:
        extension = extension_of(field)
        if extension is None or isinstance(array.type, pa.FixedShapeTensorType):
            return array
        if not extension.is_understood:
            self._unknown_extension = extension.name
        try:
            return extension.as_plain(getattr(array, "storage", array))
        except (ValueError, pa.ArrowException) as error:
            raise self.damage(0, str(error)) from None

    def _unwrap(self, array: Any, inner_field: Any = None) -> Any:
        """The array within this one, or None if it holds the items."""
        kind = array.type
        if isinstance(kind, _LISTS):
            return self._unwrap_lists(array, inner_field)
        if isinstance(kind, pa.FixedShapeTensorType) and not _is_permuted(kind):
            items = self._unwrap(array.storage)
            self.item_shape[-1:] = kind.shape
            return items
        if isinstance(kind, pa.DictionaryType):
            self.validate(array, full=True)
            return without_views(array.dictionary).take(array.indices)
        if isinstance(kind, pa.FixedSizeListType):
            self._null_masks.append(_null_mask(array))
            self.item_shape.append(kind.list_size)
            return array.values.slice(array.offset * kind.list_size, len(array) * kind.list_size)
        return None

    def _unwrap_lists(self, array: Any, inner_field: Any) -> Any:
        """Adds the level of these lists, and returns what is in them."""
        self._make_levels_of_shape()
        is_null = _null_mask(array)
        self._add_stage(LIST, is_null)
        dtype, values = np.int64 if isinstance(array.type, _LARGE) else np.int32, array.values
        if len(array) == 0:
            level, values = uniform(0, 0), values.slice(0, 0)
        elif isinstance(array.type, _VIEWS):
            self.validate(array, full=True)
            starts, lengths = (numbers_in(array, dtype, buffer) for buffer in (1, 2))
            level, values = self._gathered(values, starts, lengths, is_null)
        else:
            offsets = numbers_in(array, dtype, extra=1)
            level = Segments(self.checked_offsets(offsets, len(values)))
            if is_null is not None and level.lengths[is_null].any():
                self.validate(values, full=True)
                level, values = self._gathered(values, offsets[:-1], level.lengths, is_null)
            elif level.total < len(values):
                values = values.slice(offsets[0], level.total)
        name = (inner_field.metadata or {}).get(LEVEL_KEY)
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

    def _make_levels_of_shape(self) -> None:
        """With ragged lists or structs inside, fixed-size lists were levels after all."""
        if not self.item_shape:
            return
        for size, is_null in zip(self.item_shape, self._null_masks, strict=False):
            # What lies behind such a null stays, so no option can read it as empty.
            self._add_stage(LIST, is_null, cause="null of fixed size")
            self._add_level(uniform(self.item_count, size), None)
        self.item_shape, self._null_masks = [], []

    def _add_level(self, level: Segments, name: str | None) -> None:
        self.levels, self.route = (*self.levels, level), (*self.route, EACH)
        self.names += (None if name in self.names else name,)
        check_depth(len(self.levels))

    def _add_stage(
        self, holds: ValueType, is_null: HostArray | None, cause: object = Kind.NULL
    ) -> None:
        last = self._last_stage
        flaws = last.flaws if last else []
        if is_null is not None:
            is_new = is_null
            if last and last.holds is OBJECT and last.is_null is not None:
                is_new = is_null & ~last.is_null
            if len(indices := np.flatnonzero(is_new)):
                reason = null_reason(holds.family)
                flaw = flaw_at(
                    self.name or None, cause, self.levels, indices, reason, self.first_row
                )
                flaws = [*flaws, flaw]
        self._last_stage = Stage(holds, self.levels, self.item_count, is_null, flaws)
        self.stages[self.route] = self._last_stage


def _null_mask(array: Any) -> HostArray | None:
    return array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None


def _any_of(masks: list[HostArray | None], size: int) -> HostArray | None:
    """One mask of this size, from some whose entries each stand for an equal run of it."""
    stretched = [mask.repeat(size // len(mask)) for mask in masks if mask is not None and size]
    return np.logical_or.reduce(stretched) if stretched else None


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
