"""Makes tensors and plain arrays of the fields of some blocks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ragged import _core
from ragged._backend import CPU
from ragged._errors import RaggedError
from ragged._io.records.blocks import Block, Column, Strings, null_column
from ragged._io.records.container import Records, shaped
from ragged._io.records.faults import Flaw
from ragged._io.records.fields import Field
from ragged._io.records.gaps import Gaps, advice
from ragged._io.records.kinds import RAW_TEXT, STRING
from ragged._io.records.shape import shape_of
from ragged._lod import trusted_lod
from ragged._lod.segments import Levels, append_levels
from ragged._tensor.tensor import tensor_or_array
from ragged._types import HostArray


def readable(fields: list[Field], gaps: Gaps, are_all: bool) -> list[Field]:
    """The fields as they are to be read. Refuses those that no array could hold.

    `are_all` says that the records have no other fields, so `fill` may name only these.
    """
    if are_all:
        gaps.check_names(fields)
    for field in fields:
        _check_has_dtype(field)
    return list(map(gaps.settled, fields))


def assemble(
    block: Block, fields: list[Field], gaps: Gaps, is_kept: HostArray | None = None
) -> Records:
    """Of one block, or of those of its records that a mask keeps."""
    assembly = Assembly(fields, gaps)
    assembly.add(block, is_alone=True, is_kept=is_kept)
    return assembly.result()


class Assembly:
    """Takes what it needs from each block as it comes, so that the block need not be kept.

    `fields` are those that `readable` gives.
    """

    def __init__(self, fields: list[Field], gaps: Gaps) -> None:
        self._fields, self._gaps = fields, gaps
        self._builders = {f.route: FieldBuilder(f) for f in self._fields if f.has_values}
        self._count, self._is_writable = 0, True

    def add(self, block: Block, is_alone: bool = False, is_kept: HostArray | None = None) -> None:
        """Refuses the first record that has a fault, or a gap that the options do not settle."""
        found = [(field, block.columns(field)) for field in self._fields]
        flaws, count = block.flaws, len(block.records)
        if is_kept is not None:
            found = [(field, [column.select(field, is_kept)]) for field, (column,) in found]
            flaws, count = (), int(is_kept.sum())
        self._refuse_any_fault(block, flaws, found)
        for field, columns in found:
            if builder := self._builders.get(field.route):
                builder.add(columns, 1 if is_alone else block.share)
        self._count += count
        self._is_writable &= block.is_writable

    def _refuse_any_fault(
        self, block: Block, broken: Sequence[Flaw], found: list[tuple[Field, list[Column]]]
    ) -> None:
        flaws = [(flaw, "") for flaw in broken]
        for field, columns in found:
            own = [flaw for column in columns for flaw in column.flaws]
            for flaw in own and self._gaps.unsettled(field, own):
                flaws.append((flaw, f"; {advice(field, flaw)}" if flaw.is_gap else ""))
        if flaws:
            flaw, way_out = min(flaws, key=lambda each: (each[0].rows[0], each[0].is_gap))
            raise RaggedError(f"{block.fault(flaw, flaw.rows[0])}{way_out}")

    def result(self) -> Records:
        # Each field's parts are let go as soon as they have been joined.
        each = map(self._builders.pop, list(self._builders))
        found = {b.field.name: b.result(self._count, self._gaps, self._is_writable) for b in each}
        return shaped(found, shape_of(self._fields), self._count)


def _check_has_dtype(field: Field) -> None:
    if obstacle := field.items.obstacle:
        way = "name the other fields in columns=" if field.name else "convert it in Arrow first"
        error = RaggedError if field.items.family == "object" else TypeError
        raise error(f"{field.name or 'the array'} holds {obstacle}; {way}")


# The room for strings is guessed from the share of the source that has been read, with a margin.
_MARGIN, _LEAST_SHARE = 1.25, 1e-4


class FieldBuilder:
    def __init__(self, field: Field) -> None:
        self.field, self._size = field, 0
        self._text_dtype = RAW_TEXT if field.is_raw else STRING.dtype
        self._levels: list[Levels] = []
        self._parts: list[HostArray] = []
        # Strings go straight into one array, since joining arrays of them is as slow as reading.
        self._strings: HostArray | None = None
        # Where each part that has nulls starts, and its mask.
        self._nulls: list[tuple[int, HostArray]] = []

    def add(self, columns: list[Column], share: float) -> None:
        """`share` is how much of the source has been read, these columns included."""
        parts, needed = [], self._size
        for column in columns:
            values, is_null = column.read()
            size = len(values.ends if isinstance(values, Strings) else values)
            parts.append((values, is_null, size))
            self._levels.append(column.levels)
            needed += size
        for values, is_null, size in parts:
            if isinstance(values, Strings):
                room = self._room_for(needed, share)
                _core.pack_strings(room[self._size : self._size + size], *values)
            else:
                self._parts.append(values)
            if is_null is not None:
                self._nulls.append((self._size, is_null))
            self._size += size

    def _room_for(self, needed: int, share: float) -> HostArray:
        """Guesses high, since pages that are never written take up no memory."""
        old = self._strings
        if old is not None and len(old) >= needed:
            return old
        try:
            size = needed if share >= 1 else int(_MARGIN * needed / max(share, _LEAST_SHARE))
            self._strings = np.empty(size, self._text_dtype)
        except MemoryError:
            self._strings = np.empty(int(_MARGIN * needed), self._text_dtype)
        if old is not None:
            self._strings[: self._size] = old[: self._size]
        return self._strings

    def result(self, records: int, gaps: Gaps, is_writable: bool) -> Any:
        field, dtype = self.field, self.field.items.dtype
        if not self._levels:
            self.add([null_column(field, (), 0, [])], 1)
        levels = append_levels(self._levels)
        values = self._joined().reshape(levels[-1].total if levels else records, *field.items.shape)
        if (row := gaps.fill_row(field, bool(self._nulls))) is not None and self._nulls:
            is_null = np.zeros(self._size, bool)
            for start, mask in self._nulls:
                is_null[start : start + len(mask)] = mask
            np.copyto(values, row, where=is_null.reshape(values.shape))
        if self._strings is not None:
            if dtype.kind == "U":  # tables that were joined keep the width of the first
                dtype = np.dtype(f"U{np.strings.str_len(values).max(initial=dtype.itemsize // 4)}")
            values = values if dtype.kind == "T" else values.astype(dtype)
        elif is_writable:
            values = np.require(values, requirements="W")
        else:
            values.flags.writeable = False  # even a copy, so that the chunks make no difference
        return tensor_or_array(values, trusted_lod(levels, field.level_names))

    def _joined(self) -> HostArray:
        """A single part is not copied, unless it is to be filled."""
        if self._strings is not None:
            if len(self._strings) > self._size:
                self._strings.resize(self._size, refcheck=False)
            return self._strings
        if self.field.items.family == "nothing":
            return np.empty(0, self.field.items.dtype)
        if len(self._parts) > 1:
            return np.asarray(CPU.concatenate(self._parts))
        return self._parts[0].copy() if self._nulls else self._parts[0]
