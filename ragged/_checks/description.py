"""Describes the levels and items of each field of some files, a block at a time."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

from ragged._arguments import as_columns
from ragged._checks.listing import rows_without
from ragged._checks.report import Entry
from ragged._checks.structure import examined
from ragged._checks.summaries import Items, Lengths
from ragged._io.loading import consumed
from ragged._io.records.blocks import Block, Column
from ragged._io.records.faults import Flaw
from ragged._io.records.fields import Field
from ragged._io.records.gaps import Gaps
from ragged._io.shards import Progress, Source
from ragged._types import HostArray


class LeftOut:
    """The bad records of one field, or those that are not records at all."""

    def __init__(self) -> None:
        self.count = 0
        self.first: Entry | None = None

    def add(self, block: Block, flaws: Sequence[Flaw]) -> HostArray:
        """Returns which of the records are sound."""
        is_sound = rows_without(flaws, block)
        self.count += len(is_sound) - int(is_sound.sum())
        if flaws and self.first is None:
            flaw = min(flaws, key=lambda each: each.rows[0])
            self.first = Entry(block.fault(flaw, flaw.rows[0]), flaw.is_gap)
        return is_sound


class _FieldSummary:
    """One field, over its sound records."""

    def __init__(self, field: Field) -> None:
        self.field, self.left_out, self._records = field, LeftOut(), 0
        self._levels, self._items = [Lengths() for _ in range(field.depth)], Items(field.items)

    def add(self, column: Column, is_sound: HostArray) -> None:
        self._records += int(is_sound.sum())
        column = column.select(self.field, is_sound)
        for lengths, level in zip(self._levels, column.levels, strict=True):
            lengths.add(level.lengths)
        if self._items.is_described:
            elements = column.read()
            present = elements if elements.is_null is None else elements.select(~elements.is_null)
            self._items.add(present.values)

    def summary(self) -> dict[str, Any]:
        named = zip(self.field.level_names, self._levels, strict=True)
        levels: list[dict[str, Any]] = [
            {"name": name, **lengths.summary()} for name, lengths in named if lengths.counts
        ]
        items = levels[-1]["children"] if levels else self._records
        padded = self._records * prod(level["lengths"]["max"] for level in levels)
        return {
            "type": self.field.items.name,
            "depth": self.field.depth,
            "items": items,
            "levels": levels,
            "padding_waste": 1 - items / padded if padded else 0.0,
            **self._items.summary(),
        }


class Description:
    def __init__(self, optional: set[str], fields: list[Field]) -> None:
        self.records, self.broken, self._optional = 0, LeftOut(), optional
        self.fields, self._gaps = list(map(_FieldSummary, fields)), Gaps("error", None)

    def add(self, block: Block) -> None:
        self.records += len(block.records)
        is_record = self.broken.add(block, block.flaws)
        for each in self.fields:
            column, flaws = examined(block, each.field, self._optional, self._gaps)
            each.add(column, is_record & each.left_out.add(block, flaws))


def describe(
    source: Source, fields: list[str] | None, optional: list[str], progress: Progress | None = None
) -> Description:
    new_description = partial(Description, set(optional))
    return consumed(source, as_columns(fields), new_description, progress=progress)[0]
